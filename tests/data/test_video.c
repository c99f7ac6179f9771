/* The command's tests cover files from other programs, pipes and streams. */
#include "support/dice.h"
#include "support/pictures.h"

#include <kiln/video.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

static kiln_error err;

static void names_hide_secrets(void **)
{
    static const char *const cases[][2] = {
        {"me@home?.mp4", "me@home?.mp4"},
        {"rtsp://camera:554/main", "rtsp://camera:554/main"},
        {"rtsp://me:s@c/ret@camera/main", "rtsp://camera/main"},
        {"http://camera/live?token=secret", "http://camera/live"},
        {"http://camera/live?user=me@home&token=secret", "http://..."},
    };
    for (int i = 0; i < KILN_LENGTH(cases); i++) {
        char name[64];
        kiln_video_name(cases[i][0], name, sizeof name);
        assert_string_equal(name, cases[i][1]);
    }
}

static void videos_are_told_from_images(void **)
{
    assert_true(kiln_is_video("a.MOV") && kiln_is_video("-") && kiln_is_video("rtsp://camera"));
    assert_false(kiln_is_video("a.mp4.jpg") || kiln_is_video("photo"));
}

#ifdef KILN_FFMPEG

static kiln_path write_video(const char *name, int width, int height, const double *times,
                             int count)
{
    const kiln_path path = test_scratch("%s", name);
    kiln_video_writer *writer;
    assert_ok(kiln_video_writer_create(path.text, 25, &writer, &err));
    for (int i = 0; i < count; i++) {
        kiln_image image = test_picture(width, height, i);
        assert_ok(kiln_video_writer_add(writer, &image, times[i], &err));
        kiln_image_free(&image);
    }
    assert_ok(kiln_video_writer_finish(writer, &err));
    kiln_video_writer_free(writer);
    return path;
}

static double mean_difference(const kiln_image *a, const kiln_image *b)
{
    double sum = 0;
    for (int i = 0; i < a->width * a->height * 3; i++)
        sum += abs(a->pixels[i] - b->pixels[i]);
    return sum / (a->width * a->height * 3);
}

static void frames_and_times_survive_a_round_trip(void **)
{
    static const char *const names[] = {"a:b.mp4", "%d.mov", "a.MKV", "a.avi"};
    for (uint32_t round = 0; round < 12; round++) {
        kiln_random dice = test_dice(0, round);
        const int width = 2 * test_between(&dice, 32, 80), height = 2 * test_between(&dice, 32, 60);
        double times[40] = {};
        const int count = test_between(&dice, 1, KILN_LENGTH(times));
        for (int i = 1; i < count; i++)
            times[i] = times[i - 1] + test_between(&dice, 1, 3) / 25.0;
        const kiln_path path = write_video(names[round % 4], width, height, times, count);

        kiln_video *video;
        kiln_video_frame frame;
        assert_ok(kiln_video_open(path.text, nullptr, &video, &err));
        assert_false(kiln_video_describe(video).live);
        for (int i = 0; i < count; i++) {
            assert_ok(kiln_video_next(video, &frame, &err));
            assert_true(frame.number == i && frame.image.width == width &&
                        frame.image.height == height);
            assert_that(fabs(frame.seconds - times[i]) < 1e-3, "%s: frame %d is at %g s, not %g s",
                        path.text, i, frame.seconds, times[i]);
            kiln_image original = test_picture(width, height, i);
            const double difference = mean_difference(&frame.image, &original);
            assert_that(difference < 6, "%s: frame %d differs by %g", path.text, i, difference);
            kiln_image_free(&original);
            kiln_image_free(&frame.image);
        }
        for (int again = 0; again < 2; again++) {
            assert_ok(kiln_video_next(video, &frame, &err));
            assert_null(frame.image.pixels);
        }
        kiln_video_free(video);

        /* This one is freed while it has work to do. */
        assert_ok(kiln_video_open(path.text, nullptr, &video, &err));
        kiln_video_free(video);
    }
}

static void an_unfinished_video_leaves_the_older_file(void **)
{
    const kiln_path path = test_write("older.mp4", "older");
    kiln_video_writer *writer;
    assert_fails(kiln_video_writer_create("a.txt", 0, &writer, &err), KILN_UNSUPPORTED, ".mp4");
    assert_ok(kiln_video_writer_create(path.text, 0, &writer, &err));
    assert_fails(kiln_video_writer_finish(writer, &err), KILN_INVALID, "no frame");
    kiln_image image = test_picture(33, 17, 0);
    assert_ok(kiln_video_writer_add(writer, &image, 0, &err));
    kiln_image_free(&image);
    kiln_video_writer_free(writer);
    struct stat info;
    assert_true(stat(path.text, &info) == 0 && info.st_size == 5);
}

static bool at_once(void *)
{
    return true;
}

static void a_wait_for_a_silent_pipe_can_be_stopped(void **)
{
    const kiln_path path = test_scratch("pipe");
    assert_int_equal(mkfifo(path.text, 0600), 0);
    kiln_video *video;
    kiln_video_frame frame;
    assert_ok(
        kiln_video_open(path.text, &(kiln_video_options){.should_stop = at_once}, &video, &err));
    assert_ok(kiln_video_next(video, &frame, &err));
    assert_null(frame.image.pixels);
    kiln_video_free(video);
}

static void failures_name_their_cause(void **)
{
    kiln_video *video;
    assert_fails(kiln_video_open(test_scratch("no.mp4").text, nullptr, &video, &err), KILN_IO,
                 "No such file");
    assert_fails(kiln_video_open(test_write("words.mp4", "words").text, nullptr, &video, &err),
                 KILN_BAD_FILE, "words.mp4: this is not a video");
    assert_fails(kiln_video_open("unheard://of", nullptr, &video, &err), KILN_UNSUPPORTED, "rtsp");
    assert_null(video);
}

#else

static void video_is_refused(void **)
{
    kiln_video *video;
    assert_fails(kiln_video_open("a.mp4", nullptr, &video, &err), KILN_UNSUPPORTED, "FFmpeg");
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_hide_secrets),
        cmocka_unit_test(videos_are_told_from_images),
#ifdef KILN_FFMPEG
        cmocka_unit_test(frames_and_times_survive_a_round_trip),
        cmocka_unit_test(an_unfinished_video_leaves_the_older_file),
        cmocka_unit_test(a_wait_for_a_silent_pipe_can_be_stopped),
        cmocka_unit_test(failures_name_their_cause),
#else
        cmocka_unit_test(video_is_refused),
#endif
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
