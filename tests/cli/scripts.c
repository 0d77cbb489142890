#include "scripts.h"

#include <ftw.h>
#include <glob.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OUTPUT_BYTES = 1 << 18, SHOWN_BYTES = 2500 };

static const char prelude[] =
    "umask 022; unset CK_RUN_CASE; exec >stdout.txt 2>stderr.txt </dev/null\n"
    "NPY='" SOURCE_DIR "/tests/cli/npy' BUILD='" BUILD_DIR "' SOURCE='" SOURCE_DIR "'\n"
    "SAMPLE=$PWD/plugins/sample.so\n"
    "mkdir plugins; cat \"$BUILD/tests/cli/.libs/sample_plugin.so\" >\"$SAMPLE\"\n"
    "printf '[device]\\ndefault = emulator\\n' >test.conf\n"
    "export PATH=\"$BUILD/tools:$PATH\" PTXRT_CONFIG=\"$PWD/test.conf\"\n"
    "export PTXRT_PLUGIN_PATH=\"$PWD/plugins\" PTXRT_CACHE_DIR=\"$PWD/cache\"\n"
    /* The emulator then stands in for the driver, and so for a GPU. */
    "pose_as_gpu() { mkdir lib; export LD_LIBRARY_PATH=\"$PWD/lib\"\n"
    "    ln -s \"$BUILD/libcore/.libs/ptxrt/emulator.so\" lib/libcuda.so.1; }\n"
    "add_shares() { cat \"$BUILD/tests/cli/.libs/shares_plugin.so\" >plugins/shares.so; }\n"
    "fake_ptxas() { mkdir bin; printf '#!/bin/sh\\n%s\\n' \"$1\" >bin/ptxas\n"
    "    echo '#!/bin/sh' >bin/nvlink; chmod +x bin/*; PATH=$PWD/bin:$PATH; }\n"
    /* A version 1 file with this header, and then that many zero bytes. */
    "npy() { printf '\\223NUMPY\\1\\0\\366\\0%-245s\\n' \"$1\"; head -c \"${2:-0}\" /dev/zero; }\n"
    "f32() { npy \"{'descr': '<f4', 'fortran_order': False, 'shape': $1}\" \"$2\"; }\n"
    "eval \"$SCRIPT\"\n";

static void append_file(char *text, const char *path)
{
    FILE *file = fopen(path, "r");
    size_t used = strlen(text);

    ck_assert_ptr_nonnull(file);
    text[used + fread(text + used, 1, MOST_OUTPUT_BYTES - used - 1, file)] = '\0';
    fclose(file);
}

static bool compact_json(char *text)
{
    json_t *value = json_loads(text, JSON_REJECT_DUPLICATES, NULL);

    if (!value)
        return false;
    text[json_dumpb(value, text, MOST_OUTPUT_BYTES - 1, JSON_COMPACT | JSON_REAL_PRECISION(9))] = 0;
    json_decref(value);
    for (char *quote = text; (quote = strchr(quote, '"'));)
        *quote = '\'';
    return true;
}

static bool says_all(const char *text, const char *pieces)
{
    while (text && *pieces) {
        size_t length = strcspn(pieces, "~");
        text = memmem(text, strlen(text), pieces, length);
        text = text ? text + length : NULL;
        pieces += length + (pieces[length] != '\0');
    }
    return text;
}

static bool exists(const char *pattern)
{
    glob_t found;
    bool any = glob(pattern, 0, NULL, &found) == 0;

    globfree(&found);
    return any;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static const char *judge(const script *row, int status, char *output)
{
    append_file(output, "stdout.txt");
    bool is_json = !strstr(row->text, "--json") || !*output || compact_json(output);
    append_file(output, "stderr.txt");

    if (!WIFEXITED(status) || WEXITSTATUS(status) != row->status)
        return "the exit status is wrong";
    /* A sanitizer exits with 1, as an expected failure does. */
    if (strstr(output, "Sanitizer") || strstr(output, "runtime error:"))
        return "a sanitizer reports a fault";
    if (!is_json)
        return "the output is not JSON";
    if (!says_all(output, row->says))
        return "it says something else";
    if (exists(".ptxrt-*") || (row->status && exists("out.npy")))
        return "a file is left behind";
    return NULL;
}

void run_script(const script *row)
{
    static char output[MOST_OUTPUT_BYTES];
    char directory[] = BUILD_DIR "/tests/cli/scratch-XXXXXX";

    ck_assert(mkdtemp(directory) && chdir(directory) == 0 && setenv("SCRIPT", row->text, 1) == 0);
    *output = '\0';
    int status = system(prelude);
    const char *flaw = judge(row, status, output);
    ck_assert(chdir("..") == 0 && nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0);
    ck_assert_msg(!flaw, "%s\n$ %s\nexpected status %d and: %s\ngot status %d and:\n%.*s", flaw,
                  row->text, row->status, row->says, WEXITSTATUS(status), SHOWN_BYTES, output);
}
