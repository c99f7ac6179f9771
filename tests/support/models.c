#include "support/models.h"

#include "base/text.h"

const char test_detector_cfg[] = "[net]\n" /* line 1 */
                                 "width=16\nheight=8\nchannels=3\n"
                                 "[convolutional]\n" /* line 5 */
                                 "batch_normalize=1\nfilters=8\nsize=3\nstride=2\npad=1\n"
                                 "activation=leaky\n"
                                 "[maxpool]\n" /* line 12 */
                                 "size=2\nstride=2\n"
                                 "[convolutional]\n" /* line 15 */
                                 "filters=14\nactivation=linear\n"
                                 "[yolo]\n" /* line 18 */
                                 "mask=1,2\nanchors=2,3, 4,5, 6,7\nclasses=2\nnum=3\n"
                                 "[route]\n" /* line 23 */
                                 "layers=0\n"
                                 "[convolutional]\n" /* line 25 */
                                 "batch_normalize=1\nfilters=12\nactivation=mish\n"
                                 "[convolutional]\n" /* line 29 */
                                 "filters=7\nactivation=linear\n"
                                 "[yolo]\n" /* line 32 */
                                 "mask=0\nanchors=2,3, 4,5, 6,7\nclasses=2\nnum=3\n";

static void append(void *context, const char *message)
{
    test_log *log = context;
    const size_t used = strlen(log->text);
    kiln_format(log->text + used, sizeof log->text - used, "%s\n", message);
}

kiln_notices test_log_notices(test_log *log)
{
    log->text[0] = 0;
    return (kiln_notices){append, log};
}

kiln_status test_try_model(const char *cfg, kiln_model_options options,
                           const kiln_adaptation *adaptation, kiln_model **out, kiln_error *err)
{
    const kiln_status status =
        kiln_model_load_adapted(test_write("net.cfg", cfg).text, &options, adaptation, out, err);
    assert_true((status == KILN_OK) == (*out != nullptr));
    return status;
}

kiln_model *test_model(const char *cfg, kiln_model_options options)
{
    kiln_error err;
    kiln_model *model;
    assert_ok(test_try_model(cfg, options, nullptr, &model, &err));
    return model;
}

const kiln_param *test_param(const kiln_model *model, const char *name)
{
    for (size_t i = 0; i < model->params.list.count; i++)
        if (strcmp(model->params.list.items[i].name, name) == 0)
            return &model->params.list.items[i];
    test_abort(__FILE__, __LINE__, "the model has no parameter %s", name);
}

kiln_view test_param_view(const kiln_model *model, const char *name)
{
    const int index = (int)(test_param(model, name) - model->params.list.items);
    return kiln_params_view(&model->params, model->params.host, index);
}

char *test_read(const char *path, size_t *size)
{
    kiln_error err;
    char *bytes;
    assert_ok(kiln_file_read(path, &bytes, size ? size : &(size_t){}, &err));
    return bytes;
}

test_text test_replace(const char *text, const char *old, const char *new)
{
    const char *at = strstr(text, old);
    assert_that(at, "there is no \"%s\" to replace", old);
    test_text out;
    const int length = kiln_format(out.text, sizeof out.text, "%.*s%s%s", (int)(at - text), text,
                                   new, at + strlen(old));
    assert_true(length < (int)sizeof out.text);
    return out;
}

void test_scale_param(kiln_model *model, const char *name, double factor, double shift)
{
    const kiln_view view = test_param_view(model, name);
    for (int64_t i = 0; i < kiln_count(&view); i++)
        kiln_store(&view, i, factor * kiln_load(&view, i) + shift);
    kiln_params_changed(&model->params, nullptr);
}
