/* The lock, each thread's state, and what every entry point checks first. */
#include "driver.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_initialised, is_forked;
static uint64_t last_serial;

/* A key, since glibc aborts when it cannot allocate a loaded module's _Thread_local storage. */
static pthread_key_t thread_key;
static _Atomic bool has_key;
static host_thread *threads;

void lock_driver(void)
{
    pthread_mutex_lock(&lock);
}

void unlock_driver(void)
{
    pthread_mutex_unlock(&lock);
}

uint64_t next_serial(void)
{
    return ++last_serial;
}

static void free_thread(host_thread *thread)
{
    DL_DELETE(threads, thread);
    finish_call(&thread->call);
    free_workspace(&thread->space);
    free(thread->call_regions.bytes);
    free(thread->allocation_regions.bytes);
    free(thread);
}

static void on_thread_exit(void *thread)
{
    lock_driver();
    if (has_key)
        free_thread(thread);
    unlock_driver();
}

/* While a context lives this is the process's exit, and other threads may still be in a launch. */
__attribute__((destructor)) static void on_unload(void)
{
    lock_driver();
    if (has_key) {
        has_key = false;
        pthread_key_delete(thread_key);
        while (threads && !any_context_lives())
            free_thread(threads);
    }
    unlock_driver();
}

host_thread *known_thread(void)
{
    return has_key ? pthread_getspecific(thread_key) : NULL;
}

static host_thread *add_thread(void)
{
    if (!has_key && pthread_key_create(&thread_key, on_thread_exit))
        return NULL;
    has_key = true;

    host_thread *thread = calloc(1, sizeof *thread);
    if (!thread || pthread_setspecific(thread_key, thread)) {
        free(thread);
        return NULL;
    }
    thread->serial = next_serial();
    DL_APPEND(threads, thread);
    return thread;
}

CUresult refuse(CUresult result, const char *format, ...)
{
    host_thread *thread = known_thread();
    va_list arguments;

    va_start(arguments, format);
    if (thread)
        vsnprintf(thread->fault, sizeof thread->fault, format, arguments);
    va_end(arguments);
    return result;
}

CUresult out_of_memory(void)
{
    return refuse(CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
}

static CUresult check_needs(session *now, need needs)
{
    if (needs == NEEDS_NOTHING)
        return CUDA_SUCCESS;
    if (is_forked)
        return refuse(CUDA_ERROR_NOT_INITIALIZED,
                      "a child of fork() cannot use the driver once its parent has run cuInit");
    if (!is_initialised)
        return refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    if (needs == NEEDS_INIT)
        return CUDA_SUCCESS;
    if (!now->thread->depth)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    now->context = now->thread->contexts[now->thread->depth - 1];
    if (!now->context->id)
        return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED,
                      "the current context was reset or released, and not retained since");
    return CUDA_SUCCESS;
}

session enter_driver(need needs)
{
    lock_driver();

    session now = {.thread = known_thread()};
    if (!now.thread)
        now.thread = add_thread();
    now.refusal = now.thread ? check_needs(&now, needs) : CUDA_ERROR_OUT_OF_MEMORY;
    return now;
}

void leave_driver(const session *ended)
{
    (void)ended;
    unlock_driver();
}

static void in_child(void)
{
    is_forked = true;
    unlock_driver();
}

CUresult cuInit(unsigned flags)
{
    ENTER(is_forked ? NEEDS_INIT : NEEDS_NOTHING);
    REQUIRE(flags == 0);
    if (!is_initialised && pthread_atfork(lock_driver, unlock_driver, in_child))
        return out_of_memory();
    is_initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    REQUIRE(version);
    *version = EMULATOR_DRIVER_VERSION;
    return CUDA_SUCCESS;
}
