/* ptxrt plugins and ptxrt config */
#include "listings.h"

#include <string.h>

const char *state_name(ptxrt_state state)
{
    static const char *const names[] = {
        [PTXRT_STATE_ON] = "on",
        [PTXRT_STATE_OFF] = "off",
        [PTXRT_STATE_SHADOWED] = "shadowed",
        [PTXRT_STATE_BROKEN] = "broken",
    };

    return names[state];
}

static void print_plugins(const json_t *answer)
{
    static const column columns[] = {{"PLUGIN", "name"}, {"VERSION", "version"}, {"STATE", "state"},
                                     {"FILE", "path"},   {"WHY", "reason"},      {NULL, NULL}};
    const json_t *plugins = json_object_get(answer, "plugins");

    if (json_array_size(plugins))
        print_table(plugins, columns);
    else
        puts("no plugins found; 'ptxrt config' shows where they are looked for");
}

bool command_plugins(invocation *self)
{
    const ptxrt_plugin_info *plugin;

    if (!open_runtime(self))
        return false;
    json_t *rows = json_array();
    for (size_t i = 0; (plugin = ptxrt_plugin_at(self->runtime, i)); i++) {
        json_t *row = json_object();
        json_put(row, "name", json_text(plugin->name));
        json_put(row, "version", json_text(plugin->version));
        json_put(row, "state", json_text(state_name(plugin->state)));
        json_put(row, "path", json_text(plugin->path));
        json_put(row, "reason", json_text(plugin->reason));
        json_add(rows, row);
    }
    print_answer(self, json_pack("{s:o}", "plugins", rows), print_plugins);
    return true;
}

static void print_settings(const json_t *answer)
{
    static const column columns[] = {{"SECTION", "section"},
                                     {"KEY", "key"},
                                     {"VALUE", "value"},
                                     {"SET BY", "origin"},
                                     {NULL, NULL}};
    const json_t *settings = json_object_get(answer, "settings"), *row;
    size_t index;

    print_table(settings, columns);
    json_array_foreach (settings, index, row)
        if (!strcmp(json_text_at(row, "key"), "default") &&
            !strcmp(json_text_at(row, "origin"), "default"))
            puts("\nWith no default device set, this command uses auto.");
}

bool command_config(invocation *self)
{
    const ptxrt_setting *setting;

    if (!open_runtime(self))
        return false;
    json_t *rows = json_array();
    for (size_t i = 0; (setting = ptxrt_setting_at(self->runtime, i)); i++) {
        json_t *row = json_object();
        json_put(row, "section", json_text(setting->section));
        json_put(row, "key", json_text(setting->key));
        json_put(row, "value", json_text(setting->value));
        json_put(row, "origin", json_text(setting->origin));
        json_add(rows, row);
    }
    print_answer(self, json_pack("{s:o}", "settings", rows), print_settings);
    return true;
}
