#include "cli/console.h"
#include "cli/table.h"
#include "commands.h"

enum { MOST_DEVICES = 65 };

static kiln_status print_devices(const kiln_device_info *devices, int count, FILE *stream,
                                 kiln_error *err)
{
    static const table_column columns[] = {
        {"Device"}, {"Name"}, {"Cores", ALIGN_RIGHT}, {"Free memory", ALIGN_RIGHT}, {"Details"},
    };
    table t = table_start(columns, KILN_LENGTH(columns));
    for (const kiln_device_info *device = devices; device < devices + count; device++) {
        table_add(&t, "%s", device->id);
        table_add(&t, "%s", device->name);
        table_add(&t, "%d", device->cores);
        table_add(&t, "%s of %s", format_bytes(device->free_bytes).text,
                  format_bytes(device->total_bytes).text);
        table_add(&t, "%s", device->details);
    }
    return table_finish(&t, stream, err);
}

static json_t *devices_json(const kiln_device_info *devices, int count, const char *why_no_gpu)
{
    json_t *list = json_array();
    for (const kiln_device_info *device = devices; device < devices + count; device++)
        json_push(&list,
                  json_pack("{ss so so si sI sI}", "id", device->id, "name",
                            json_text(device->name), "details", json_text(device->details), "cores",
                            device->cores, "total_bytes", (json_int_t)device->total_bytes,
                            "free_bytes", (json_int_t)device->free_bytes));
    return json_pack("{so so}", "devices", list, "why_no_gpu",
                     why_no_gpu ? json_text(why_no_gpu) : json_null());
}

static kiln_status list_devices(const arguments *, report *results, kiln_error *err)
{
    kiln_device_info devices[MOST_DEVICES];
    kiln_error reason = {};
    const int count = kiln_device_list(devices, MOST_DEVICES, &reason);
    const char *why_no_gpu = count > 1 ? nullptr : reason.message;
    KILN_TRY(print_devices(devices, count, results->text, err));
    if (why_no_gpu) {
        print_blank_line(results->text);
        print_line(results->text, "No GPU: %s", why_no_gpu);
    }
    return report_json(results, devices_json(devices, count, why_no_gpu), err);
}

const command devices_command = {
    .name = "devices",
    .summary = "list the CPU and the GPUs",
    .description = "Lists the devices that --device can name. If no GPU works, it says why.\n",
    .options = {{OPTION_JSON}},
    .run = list_devices,
};
