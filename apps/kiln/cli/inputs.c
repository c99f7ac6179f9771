#include "cli/inputs.h"

#include "cli/console.h"

#include <strings.h>

kiln_status tolerate(input_list *inputs, kiln_status status, const kiln_error *err)
{
    if (!status || inputs->count == 1) return status;
    print_error(err);
    inputs->failures++;
    return KILN_OK;
}

static kiln_status expand_input(const char *input, kiln_strings *paths, kiln_error *err)
{
    if (kiln_is_folder(input)) {
        const size_t before = paths->count;
        KILN_TRY(kiln_list_images(input, paths, err));
        if (paths->count > before) return KILN_OK;
        return kiln_fail(err, KILN_BAD_FILE, "there are no images in the folder %s", input);
    }
    const char *extension = kiln_path_extension(input);
    if (strcasecmp(extension, ".txt") == 0 || strcasecmp(extension, ".list") == 0)
        return kiln_read_image_list(input, paths, err);
    return kiln_strings_add(paths, input, err);
}

kiln_status gather_inputs(const arguments *args, input_list *out, kiln_error *err)
{
    *out = (input_list){.count = args->operand_count - 1};
    for (int i = 1; i < args->operand_count; i++)
        KILN_TRY(tolerate(out, expand_input(args->operands[i], &out->paths, err), err));
    out->count = out->paths.count + out->failures;
    return KILN_OK;
}

kiln_status judge_inputs(const input_list *inputs, kiln_error *err)
{
    if (!inputs->failures) return KILN_OK;
    return kiln_fail(err, KILN_BAD_FILE, "%zu of %zu inputs failed", inputs->failures,
                     inputs->count);
}
