# Each NAME.c becomes tests/bad_plugins/.libs/NAME.so, whose one kernel is "copy".
check_LTLIBRARIES += \
	tests/bad_plugins/absurd_launch.la \
	tests/bad_plugins/bad_ptx.la \
	tests/bad_plugins/bad_schema.la \
	tests/bad_plugins/missing_entry.la \
	tests/bad_plugins/newer_minor.la \
	tests/bad_plugins/no_symbol.la \
	tests/bad_plugins/null_function.la \
	tests/bad_plugins/other_major.la \
	tests/bad_plugins/overrun.la \
	tests/bad_plugins/race.la \
	tests/bad_plugins/short_struct.la \
	tests/bad_plugins/sound.la \
	tests/bad_plugins/unlinked.la \
	tests/bad_plugins/unshaped_output.la \
	tests/bad_plugins/unwritten_output.la
tests_bad_plugins_absurd_launch_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_bad_ptx_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_bad_schema_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_missing_entry_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_newer_minor_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_no_symbol_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_null_function_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_other_major_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_overrun_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_race_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_short_struct_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_sound_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_unlinked_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_unshaped_output_la_LDFLAGS = $(test_module_flags)
tests_bad_plugins_unwritten_output_la_LDFLAGS = $(test_module_flags)
EXTRA_DIST += tests/bad_plugins/copy_kernel.h
