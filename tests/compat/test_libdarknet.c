/* libdarknet.so as its clients see it, against Kiln's own interface. */
#include "darknet.h"
#include "support/dice.h"
#include "support/models.h"
#include "support/pictures.h"

#include <dlfcn.h>
#include <kiln/detect.h>
#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WIDTH = 16, HEIGHT = 8, INPUTS = 3 * WIDTH * HEIGHT, CLASSES = 2, BOXES = 16 + 32 };

#define assert_at(type, field, offset) assert_int_equal(offsetof(type, field), offset)

/* C# wrappers declare these themselves. */
typedef struct contained {
    uint32_t left, top, width, height;
    float score;
    uint32_t class_id, track_id, frames;
    float place[3];
} contained;
int init(const char *cfg, const char *weights, int gpu, int batch);
int detect_image(const char *path, contained *container);
int detect_mat(const void *encoded, size_t size, contained *container);
int dispose(void);

static kiln_model *model;
static kiln_path cfg, weights;

static int save_model(void **)
{
    kiln_error err;
    model = test_model(test_detector_cfg, (kiln_model_options){.policy = KILN_WEIGHTS_OPTIONAL});
    test_scale_param(model, "0.variance", 0, 1);
    test_scale_param(model, "5.variance", 0, 1);
    cfg = test_scratch("saved/model.cfg");
    weights = test_scratch("saved/model.weights");
    assert_ok(kiln_model_save(model, test_scratch("saved").text, &err));
    cuda_set_device(-1);
    return 0;
}

static int free_model(void **)
{
    kiln_model_free(model);
    return 0;
}

static network *load(int batch)
{
    return load_network_custom(cfg.text, weights.text, 0, batch);
}

static void unload(network *net)
{
    free_network_ptr(net);
    free(net);
}

static image image_of(const kiln_image *picture)
{
    const image made = make_image(picture->width, picture->height, 3);
    copy_image_from_bytes(made, (char *)picture->pixels);
    return made;
}

/* The numbers are those of AlexeyAB's darknet.h on x86-64. */
static void structs_have_darknets_layout(void **)
{
    assert_int_equal(sizeof(box), 16);
    assert_int_equal(sizeof(image), 24);
    assert_at(image, c, 8);
    assert_at(image, data, 16);
    assert_int_equal(sizeof(metadata), 16);
    assert_at(metadata, names, 8);
    assert_int_equal(sizeof(det_num_pair), 16);
    assert_at(det_num_pair, dets, 8);

    assert_int_equal(sizeof(detection), 88);
    assert_at(detection, classes, 16);
    assert_at(detection, best_class_idx, 20);
    assert_at(detection, prob, 24);
    assert_at(detection, mask, 32);
    assert_at(detection, objectness, 40);
    assert_at(detection, sort_class, 44);
    assert_at(detection, uc, 48);
    assert_at(detection, points, 56);
    assert_at(detection, embeddings, 64);
    assert_at(detection, embedding_size, 72);
    assert_at(detection, sim, 76);
    assert_at(detection, track_id, 80);

    assert_int_equal(sizeof(network), 656);
    assert_at(network, batch, 4);
    assert_at(network, layers, 104);
    assert_at(network, output, 112);
    assert_at(network, inputs, 260);
    assert_at(network, outputs, 264);
    assert_at(network, h, 276);
    assert_at(network, w, 280);
    assert_at(network, c, 284);
    assert_at(network, letter_box, 348);

    assert_int_equal(sizeof(layer), 2616);
    assert_at(layer, outputs, 108);
    assert_at(layer, out_h, 144);
    assert_at(layer, out_w, 148);
    assert_at(layer, out_c, 152);
    assert_at(layer, classes, 396);
    assert_at(layer, nms_kind, 1016);
    assert_at(layer, beta_nms, 1020);
    assert_at(layer, output, 1120);
}

static void it_exports_what_darknet_py_looks_up_and_nothing_of_kilns(void **)
{
    char names[] = "load_network load_network_custom free_network_ptr network_width network_height "
                   "network_predict_ptr network_predict_image network_predict_image_letterbox "
                   "get_network_boxes make_network_boxes network_predict_batch do_nms_sort "
                   "do_nms_obj free_detections free_batch_detections free_ptrs make_image "
                   "free_image load_image_color copy_image_from_bytes letterbox_image rgbgr_image "
                   "get_metadata cuda_set_device init_cpu reset_rnn";
    void *library = dlopen("libdarknet.so", RTLD_NOW | RTLD_NOLOAD);
    assert_non_null(library);
    for (char *rest = names, *name; (name = strsep(&rest, " "));)
        assert_that(dlsym(library, name), "%s is missing", name);
    assert_null(dlsym(library, "kiln_model_load"));
    dlclose(library);
}

static void a_network_describes_itself(void **)
{
    network *net = load_network(cfg.text, nullptr, 0);
    assert_true(network_width(net) == WIDTH && network_height(net) == HEIGHT);
    assert_true(net->w == WIDTH && net->h == HEIGHT && net->c == 3 && net->inputs == INPUTS);
    assert_true(net->n == 8 && net->batch == 1 && net->outputs == 7 * 4 * 8);
    assert_int_equal(get_network_layer(net, 1)->type, MAXPOOL);
    const layer *last = &net->layers[net->n - 1];
    assert_true(last->type == YOLO && last->classes == CLASSES && last->nms_kind == DEFAULT_NMS);
    assert_true(last->out_c == 7 && last->out_h == 4 && last->out_w == 8);
    free_network(*net); /* as the Rust crate does */
    free(net);
}

/* By `scale`, the boxes become pixels. */
static void check_boxes(const detection *dets, int count, box scale, kiln_detections expected)
{
    int total = 0;
    for (const detection *d = dets; d < dets + count; d++)
        for (int c = 0; c < CLASSES; c++) {
            if (d->prob[c] == 0) continue;
            const box b = {d->bbox.x * scale.w, d->bbox.y * scale.h, d->bbox.w * scale.w,
                           d->bbox.h * scale.h};
            bool known = false;
            for (const kiln_detection *e = expected.items; e < expected.items + expected.count; e++)
                known |= e->class_id == c && fabsf(e->score - d->prob[c]) < 1e-5f &&
                         fabsf(e->left + e->width / 2 - b.x) + fabsf(e->width - b.w) +
                                 fabsf(e->top + e->height / 2 - b.y) + fabsf(e->height - b.h) <
                             5e-3f;
            assert_that(known, "Kiln has no box of class %d at %g, %g", c, b.x, b.y);
            total++;
        }
    assert_true(total > 0);
    assert_int_equal(total, expected.count);
}

static kiln_detector *own_detector(kiln_fit fit)
{
    kiln_error err;
    kiln_device *cpu;
    kiln_detector *detector;
    model->preprocessing.fit = fit;
    assert_ok(kiln_device_open("cpu", 1, &cpu, &err));
    assert_ok(kiln_detector_create(model, cpu, nullptr, &detector, &err));
    kiln_device_free(cpu);
    return detector;
}

static kiln_detections own_boxes(kiln_detector *detector, const kiln_image *picture,
                                 float threshold, float overlap)
{
    kiln_error err;
    kiln_detections found;
    const kiln_detect_options options = {threshold, overlap, .unclipped = true};
    assert_ok(kiln_detect(detector, picture, 1, &options, &found, &err));
    return found;
}

static void boxes_are_kilns_at_any_size_fit_and_threshold(void **)
{
    network *net = load(1);
    for (int letter = 0; letter < 2; letter++) {
        kiln_detector *detector = own_detector(letter ? KILN_LETTERBOX : KILN_STRETCH);
        for (int round = 0; round < 20; round++) {
            kiln_random dice = test_dice(letter, round);
            kiln_image picture = test_picture(round ? test_between(&dice, 8, 60) : WIDTH,
                                              round ? test_between(&dice, 8, 60) : HEIGHT, round);
            const image im = image_of(&picture);
            const float threshold = round < 10 ? 0.22f : 0.01f;
            const int relative = round % 2;
            int count;
            (letter ? network_predict_image_letterbox : network_predict_image)(net, im);
            detection *dets = get_network_boxes(net, im.w, im.h, threshold, 0.5f, nullptr, relative,
                                                &count, letter);
            do_nms_sort(dets, count, CLASSES, 0.2f);
            check_boxes(dets, count, (box){.w = relative ? im.w : 1, .h = relative ? im.h : 1},
                        own_boxes(detector, &picture, threshold, 0.2f));
            free_detections(dets, count);
            free_image(im);
            kiln_image_free(&picture);
        }
        kiln_detector_free(detector);
    }
    unload(net);
}

static void a_batch_gives_each_image_its_own_boxes(void **)
{
    enum { BATCH = 3 };
    network *net = load(1);
    kiln_detector *detector = own_detector(KILN_STRETCH);
    kiln_image pictures[BATCH];
    float input[BATCH][INPUTS];
    for (int i = 0; i < BATCH; i++) {
        pictures[i] = test_picture(WIDTH, HEIGHT, i);
        copy_image_from_bytes((image){WIDTH, HEIGHT, 3, input[i]}, (char *)pictures[i].pixels);
    }
    det_num_pair *all = network_predict_batch(net, (image){.data = *input}, BATCH, WIDTH, HEIGHT,
                                              0.01f, 0.5f, nullptr, 0, 0);
    for (int i = 0; i < BATCH; i++) {
        check_boxes(all[i].dets, all[i].num, (box){.w = 1, .h = 1},
                    own_boxes(detector, &pictures[i], 0.01f, 1));
        kiln_image_free(&pictures[i]);
    }
    free_batch_detections(all, BATCH);
    kiln_detector_free(detector);
    unload(net);
}

static void the_output_is_the_last_head_in_planes(void **)
{
    enum { CELLS = 32 };
    network *net = load(1);
    float input[INPUTS];
    for (int i = 0; i < INPUTS; i++)
        input[i] = (float)(i * 7 % 11) / 11;
    const float *output = network_predict(*net, input);
    assert_ptr_equal(net->layers[net->n - 1].output, output);
    int count, blanks;
    detection *dets = get_network_boxes(net, 1, 1, 0, 0.5f, nullptr, 1, &count, 0);
    assert_int_equal(count, BOXES);
    for (int cell = 0; cell < CELLS; cell++) {
        const detection *d = &dets[BOXES - CELLS + cell];
        assert_float_equal(d->bbox.x, ((float)(cell % 8) + output[cell]) / 8, 1e-5);
        assert_float_equal(d->objectness, output[4 * CELLS + cell], 1e-5);
        assert_float_equal(d->prob[1], d->objectness * output[6 * CELLS + cell], 1e-5);
        assert_int_equal(d->best_class_idx, d->prob[1] > d->prob[0]);
    }
    free_detections(dets, count);
    dets = make_network_boxes(net, 0, &blanks);
    assert_true(blanks == BOXES && dets[0].classes == CLASSES && dets[0].prob[1] == 0);
    free_detections(dets, blanks);
    unload(net);
}

/* Two boxes with an IoU of 0.6, of which the second is better for class 0 alone. */
static void suppression_goes_by_class_or_by_object(void **)
{
    for (int way = 0; way < 5; way++) {
        float first[] = {0.5f, 0.4f}, second[] = {0.6f, 0.1f};
        detection dets[] = {{{4, 4, 4, 4}, CLASSES, .prob = first, .objectness = 0.7f},
                            {{5, 4, 4, 4}, CLASSES, .prob = second, .objectness = 0.8f}};
        if (way == 0) do_nms_sort(dets, 2, CLASSES, 0.55f);
        if (way == 1) diounms_sort(dets, 2, CLASSES, 0.55f, DIOU_NMS, 1);
        if (way == 2) diounms_sort(dets, 2, CLASSES, 0.55f, GREEDY_NMS, 1);
        if (way == 3) diounms_sort(dets, 2, CLASSES, 0.1f, DEFAULT_NMS, 1);
        if (way == 4) do_nms_obj(dets, 2, CLASSES, 0.55f);
        const float left[][4] = {{0, 0.4f, 0.6f, 0},
                                 {0, 0.4f, 0.6f, 0},
                                 {0.5f, 0.4f, 0.6f, 0.1f},
                                 {0.5f, 0.4f, 0.6f, 0.1f},
                                 {0, 0, 0.6f, 0.1f}};
        assert_memory_equal(first, left[way], sizeof first);
        assert_memory_equal(second, left[way] + 2, sizeof second);
    }
}

static void images_load_swap_and_fit(void **)
{
    kiln_image picture = test_picture(9, 3, 1);
    kiln_path path = test_write_png("picture.png", &picture);
    const image loaded = load_image_color(path.text, 0, 0),
                small = load_image_color(path.text, 5, 2);
    assert_true(loaded.w == 9 && loaded.h == 3 && loaded.c == 3 && small.w == 5 && small.h == 2);
    assert_float_equal(small.data[1], loaded.data[2], 1e-6);

    const image boxed = letterbox_image(loaded, 9, 7);
    assert_true(boxed.data[2 * 9 - 1] == 0.5f && boxed.data[5 * 9] == 0.5f);
    assert_memory_equal(boxed.data + 2 * 9, loaded.data, 27 * sizeof(float));

    rgbgr_image(loaded);
    for (int i = 0; i < 3 * 27; i++)
        assert_true(loaded.data[(2 - i % 3) * 27 + i / 3] == (float)picture.pixels[i] / 255);
    assert_null(load_image_color(test_scratch("missing.png").text, 0, 0).data);
    free_image(loaded);
    free_image(small);
    free_image(boxed);
    kiln_image_free(&picture);
}

static void metadata_has_the_names_or_else_the_labels(void **)
{
    test_write("pets.names", "\xef\xbb\xbf"
                             "cat\r\nguinea pig\r\n\r\n");
    const char *const files[] = {"classes = 2\r\nnames = pets.names\r\n", "labels=pets.names"};
    for (int i = 0; i < KILN_LENGTH(files); i++) {
        const metadata found = get_metadata(test_write("pets.data", files[i]).text);
        assert_int_equal(found.classes, 2);
        assert_string_equal(found.names[0], "cat");
        assert_string_equal(found.names[1], "guinea pig");
        free_ptrs((void **)found.names, found.classes);
    }
}

static void the_container_calls_give_each_box_once(void **)
{
    static contained from_file[1000], from_memory[1000];
    assert_int_equal(sizeof(contained), 44);
    kiln_image picture = test_picture(160, 90, 2);
    const kiln_path path = test_write_png("picture.png", &picture);
    assert_int_equal(detect_image(path.text, from_file), -1);
    assert_int_equal(init(cfg.text, "missing.weights", -1, 1), -1);
    assert_int_equal(init(cfg.text, weights.text, -1, 1), 1);

    size_t size;
    char *encoded = test_read(path.text, &size);
    const int count = detect_image(path.text, from_file);
    assert_int_equal(detect_mat(encoded, size, from_memory), count);
    assert_memory_equal(from_file, from_memory, sizeof from_file);
    assert_int_equal(detect_mat(encoded, size / 2, from_memory), -1);

    kiln_detector *detector = own_detector(KILN_STRETCH);
    const kiln_detections own = own_boxes(detector, &picture, 0.2f, 0.4f);
    assert_in_range(count, 1, KILN_MIN(own.count, BOXES));
    assert_true(from_file->score == own.items->score &&
                (int)from_file->class_id == own.items->class_id);
    assert_true(from_file->left == (uint32_t)fmaxf(own.items->left, 0) &&
                from_file->height == (uint32_t)own.items->height);
    assert_int_equal(dispose(), 1);
    kiln_detector_free(detector);
    kiln_image_free(&picture);
    free(encoded);
}

/* Skips the handler that would remove the parent's scratch folder. */
static void leave_at_once(int status, void *)
{
    fflush(stderr);
    _exit(status);
}

static void a_failure_names_its_cause_and_ends_the_process(void **)
{
    const kiln_path log = test_scratch("log.txt");
    kiln_path cut = test_write_bytes("cut.weights", (const int32_t[]){0, 2, 5, 0, 0, 0}, 24);
    fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        on_exit(leave_at_once, nullptr);
        if (freopen(log.text, "w", stderr)) load_network(cfg.text, cut.text, 0);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
    size_t size;
    char *message = test_read(log.text, &size);
    test_contains(message, "cut.weights", __FILE__, __LINE__);
    free(message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(structs_have_darknets_layout),
        cmocka_unit_test(it_exports_what_darknet_py_looks_up_and_nothing_of_kilns),
        cmocka_unit_test(a_network_describes_itself),
        cmocka_unit_test(boxes_are_kilns_at_any_size_fit_and_threshold),
        cmocka_unit_test(a_batch_gives_each_image_its_own_boxes),
        cmocka_unit_test(the_output_is_the_last_head_in_planes),
        cmocka_unit_test(suppression_goes_by_class_or_by_object),
        cmocka_unit_test(images_load_swap_and_fit),
        cmocka_unit_test(metadata_has_the_names_or_else_the_labels),
        cmocka_unit_test(the_container_calls_give_each_box_once),
        cmocka_unit_test(a_failure_names_its_cause_and_ends_the_process),
    };
    return cmocka_run_group_tests(tests, save_model, free_model);
}
