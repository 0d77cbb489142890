/* The texts of --help. */
#ifndef TOOLS_HELP_H
#define TOOLS_HELP_H

extern const char help_overview[], help_common_options[];
extern const char help_run[], help_emit[], help_explain[], help_bench[], help_kernels[],
    help_plugins[], help_devices[], help_config[], help_tune[], help_cache[], help_check[],
    help_selftest[];

#endif
