#include "data/dataset/darknet_data.h"
#include "formats/names.h"
#include "library/library.h"

metadata get_metadata(char *file)
{
    kiln_error err;
    kiln_data_file data;
    require(kiln_data_file_open(file, &data, &err), &err);
    kiln_path path;
    require(kiln_data_file_locate(&data, names_key(&data), &path, &err), &err);
    int classes = 0;
    require(read_count(&data, "classes", &classes, &err), &err);
    kiln_data_file_close(&data);

    if (!classes) {
        kiln_name_lines lines;
        require(kiln_name_lines_open(path.text, 0, &lines, &err), &err);
        classes = (int)lines.named;
        kiln_name_lines_close(&lines);
    }
    const char **names;
    require(kiln_names_read(path.text, classes, &names, &err), &err);
    const metadata out = {classes, allocate(classes, sizeof(char *))};
    for (int i = 0; i < classes; i++) {
        const size_t size = strlen(names[i]) + 1;
        out.names[i] = memcpy(allocate(size, 1), names[i], size);
    }
    free((void *)names);
    return out;
}

void free_ptrs(void **ptrs, int n)
{
    for (int i = 0; i < n; i++)
        free(ptrs[i]);
    free((void *)ptrs);
}
