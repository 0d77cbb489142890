/* What the public interface cannot reach: the system's directories, which here are "vendor" and
 * "admin" in the sandbox, other hosts' names, and the stored format of a cache entry. */
#include "support/fixture.h"
#undef COUNT_OF /* the core has its own of both */
#undef fail

#include "cache/cache_entry.h"
#include "config/values.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define VENDOR "vendor/ptxrt/ptxrt.conf"
#define ADMIN "admin/ptxrt/ptxrt.conf"

static arena memory;
static config settings;

static void load(const char *file)
{
    static const logger silent;

    arena_free(&memory);
    settings = (config){.memory = &memory, .log = &silent};
    EXPECT_OK(config_load(&settings, file, "/builtin"));
}

/* Each file has one rule, named after it. */
static const struct {
    const char *files[6], *chosen, *read;
} layouts[] = {
    {{NULL}, NULL, ""},
    {{VENDOR}, NULL, VENDOR " "},
    {{VENDOR, ADMIN}, NULL, ADMIN " "},
    {{ADMIN ".d/2.conf", VENDOR ".d/3.conf", VENDOR ".d/1.conf", VENDOR},
     NULL,
     VENDOR " " VENDOR ".d/1.conf " ADMIN ".d/2.conf " VENDOR ".d/3.conf "},
    {{VENDOR ".d/1.conf", ADMIN ".d/1.conf"}, NULL, ADMIN ".d/1.conf "},
    {{ADMIN ".d/1.conf~", ADMIN ".d/.1.conf", ADMIN ".d/1.conf.dpkg-old"}, NULL, ""},
    {{ADMIN, (ADMIN ".d/1.conf"), "own.ini", "own.ini.d/b.conf", "own.ini.d/a.conf"},
     "own.ini",
     "own.ini own.ini.d/a.conf own.ini.d/b.conf "},
    {{ADMIN}, "/dev/null", ""},
};

START_TEST(reads_the_right_files_in_order)
{
    char text[512] = "";

    for (const char *const *file = layouts[_i].files; *file; file++)
        write_text(*file, arena_printf(&memory, "[plugins]\n%s = on\n", *file));
    unsetenv("PTXRT_CONFIG");
    load(layouts[_i].chosen);
    for (size_t i = 0, used = 0; i < settings.plugin_rules.count; i++)
        used += (size_t)snprintf(text + used, sizeof text - used, "%s ",
                                 ((const rule *)settings.plugin_rules.at[i])->pattern);
    ck_assert_str_eq(text, layouts[_i].read);
}
END_TEST

START_TEST(a_link_to_dev_null_masks_a_vendor_s_file)
{
    write_text(VENDOR ".d/1.conf", "[plugins]\na = off\n");
    write_text(ADMIN ".d/2.conf", "[cache]\nshared_directory = ../shared\n");
    ck_assert_int_eq(symlink("/dev/null", ADMIN ".d/1.conf"), 0);
    unsetenv("PTXRT_CONFIG");
    load(NULL);
    ck_assert_uint_eq(settings.plugin_rules.count, 0);
    ck_assert_str_eq(settings.shared_directory,
                     arena_printf(&memory, "%s/" ADMIN ".d/../shared", sandbox()));
}
END_TEST

START_TEST(the_cache_goes_where_the_strongest_source_says)
{
    write_text("own.conf", "[cache]\ndirectory = /configured\n");
    setenv("HOME", "/home/u", 1);
    setenv("PTXRT_CACHE_DIR", "", 1);
    load(NULL);
    ck_assert_str_eq(settings.cache_directory, "/home/u/.cache/ptxrt");
    setenv("XDG_CACHE_HOME", "/xdg", 1);
    load(NULL);
    ck_assert_str_eq(settings.cache_directory, "/xdg/ptxrt");
    load("own.conf");
    ck_assert_str_eq(settings.cache_directory, "/configured");
    setenv("PTXRT_CACHE_DIR", "/100%u", 1);
    load("own.conf");
    ck_assert_str_eq(settings.cache_directory, "/100%u");
}
END_TEST

static const struct {
    const char *globs, *host;
    bool matches;
} hosts[] = {
    {"gpu-a*, login?", "gpu-a17.example.org", true},
    {"gpu-a*, login?", "login2.example.org", true},
    {"gpu-a*, login?", "login12", false},
    {"*.example.org", "gpu.example.org", true},
    {"GPU[1-4]", "gpu3", true},
    {"gpu", "gpu1", false},
    {"example.org", "gpu.example.org", false},
};

START_TEST(matches_the_short_or_the_full_host_name)
{
    ck_assert_int_eq(value_matches_host(hosts[_i].globs, hosts[_i].host), hosts[_i].matches);
}
END_TEST

static const struct {
    const char *text;
    uint64_t bytes;
} sizes[] = {{"0", 0},
             {"1000", 1000},
             {"7 B", 7},
             {"3k", 3 << 10},
             {"256M", 256 << 20},
             {"256 MB", 256 << 20},
             {"4GiB", 4ULL << 30},
             {"1T", 1ULL << 40}};

START_TEST(reads_sizes)
{
    uint64_t bytes;

    EXPECT_OK(value_parse_size(sizes[_i].text, &bytes));
    ck_assert_uint_eq(bytes, sizes[_i].bytes);
}
END_TEST

#define SAMPLE_PTX ".version 8.0\n"
#define SAMPLE_BUILD "cuda 12080 libcuda.so.570.86.15 71287616"

START_TEST(the_first_release_s_cache_entry_is_found_and_read)
{
    cache_key key = cache_key_of(SAMPLE_PTX, 90, SAMPLE_BUILD);
    char name[CACHE_NAME_BYTES];
    cache_entry entry;

    cache_entry_name(&key, name);
    copy_file(SOURCE_DIR "/tests/core/samples/version_1.ptxrt", name);
    ck_assert_int_eq(cache_entry_read(AT_FDCWD, name, &entry), 0);
    ck_assert_str_eq(entry.label, "toy: a sample");
    ck_assert_uint_eq(entry.key.sm, 90);
    ck_assert_uint_eq(entry.image_bytes, 8);
    ck_assert_mem_eq(entry.image, "\177ELF\0\1\2\3", 8);
    cache_entry_free(&entry);
}
END_TEST

START_TEST(a_key_depends_on_the_ptx_the_sm_and_the_driver)
{
    const cache_key keys[] = {
        cache_key_of(SAMPLE_PTX, 90, SAMPLE_BUILD),
        cache_key_of(SAMPLE_PTX " ", 90, SAMPLE_BUILD),
        cache_key_of(SAMPLE_PTX, 89, SAMPLE_BUILD),
        cache_key_of(SAMPLE_PTX, 90, "cuda 12080 libcuda.so.570.86.16 71287616"),
    };

    for (size_t i = 1; i < COUNT_OF(keys); i++)
        ck_assert_mem_ne(keys[0].hash, keys[i].hash, sizeof keys[0].hash);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("internals");
    TCase *tests = add_sandboxed_case(suite, "files");

    tcase_add_loop_test(tests, reads_the_right_files_in_order, 0, COUNT_OF(layouts));
    tcase_add_test(tests, a_link_to_dev_null_masks_a_vendor_s_file);
    tcase_add_test(tests, the_cache_goes_where_the_strongest_source_says);
    tcase_add_loop_test(tests, matches_the_short_or_the_full_host_name, 0, COUNT_OF(hosts));
    tcase_add_loop_test(tests, reads_sizes, 0, COUNT_OF(sizes));
    tcase_add_test(tests, the_first_release_s_cache_entry_is_found_and_read);
    tcase_add_test(tests, a_key_depends_on_the_ptx_the_sm_and_the_driver);
    return run_suite(suite);
}
