#include "base/clock.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "data/video_source.h"
#include "detect/job.h"

typedef struct viewing {
    clip clip;
    size_t input;
    kiln_video *video;
    kiln_status read; /* how the input failed, which does not fail the others */
    kiln_error why_not_read;
    size_t frames, dropped, objects;
} viewing;

static bool should_stop(void *)
{
    return interrupted();
}

static kiln_status open_video(job *j, viewing *v, kiln_error *err)
{
    const char *source = j->inputs.paths.items[v->input];
    const kiln_video_options options = {
        .frames = j->args->frames, .threads = j->args->threads, .should_stop = should_stop};
    kiln_video_name(source, v->clip.name.text, sizeof v->clip.name.text);
    KILN_TRY(kiln_video_open(source, &options, &v->video, err));
    if (j->args->save_labels)
        KILN_TRY(labels_make_frame_folder(&j->labels, v->input, &v->clip.label_folder, err));
    if (!j->args->out) return KILN_OK;
    return kiln_video_writer_create(j->picture_paths.items[v->input],
                                    kiln_video_describe(v->video).rate, &v->clip.writer, err);
}

static kiln_status run_frames(job *j, viewing *v, kiln_error *err)
{
    const kiln_video_info info = kiln_video_describe(v->video);
    /* Waiting to fill a batch would hold back the results of frames that arrive in real time. */
    const bool hurry =
        info.live || (!info.frames && !j->args->batch &&
                      kiln_source_kind_of(j->inputs.paths.items[v->input]) != KILN_SOURCE_FILE);
    progress bar = progress_start("frame");
    for (bool more = true; more && !v->clip.saved;) {
        kiln_video_frame frame = {};
        if (!interrupted()) v->read = kiln_video_next(v->video, &frame, &v->why_not_read);
        more = frame.image.pixels;
        if (more) {
            batch_add(j, frame.image, (outcome){v->input, frame.number, frame.seconds});
            v->dropped = frame.number - v->frames++;
            if (!hurry && !batch_is_full(j)) continue;
        }
        const int count = j->count;
        KILN_TRY(batch_run(j, err));
        for (int i = 0; i < count; i++)
            v->objects += j->found[i].count;
        const size_t done = v->frames + v->dropped;
        if ((int64_t)done < info.frames && !is_terminal(stdout) && progress_is_due(&bar, done))
            progress_show(&bar, done, info.frames, "");
    }
    return KILN_OK;
}

static void summarise(const job *j, const viewing *v, double seconds)
{
    char dropped[64] = "";
    if (v->dropped)
        snprintf(dropped, sizeof dropped, "; dropped %s to keep up", format_count(v->dropped).text);
    print_line(stderr, "Found %s in %s of %s in %s (%.1f frames/s)%s",
               count_of(v->objects, "object").text, count_of(v->frames, "frame").text,
               v->clip.name.text, format_duration(seconds).text, (double)v->frames / seconds,
               dropped);
    if (v->clip.writer && !v->clip.saved)
        print_line(stderr, "The labelled video is %s", j->picture_paths.items[v->input]);
}

/* Whatever ends a video, the frames so far are kept. */
static kiln_status view(job *j, viewing *v, kiln_error *err)
{
    const double began = kiln_now();
    clip *c = &v->clip;
    const kiln_status status = run_frames(j, v, err);
    if (c->writer && v->frames && !c->saved)
        c->saved = kiln_video_writer_finish(c->writer, &c->why_not_saved);
    if (status) return status;
    if (v->frames) summarise(j, v, kiln_now() - began);
    if (c->saved && !v->read) {
        v->read = c->saved;
        v->why_not_read = c->why_not_saved;
    }
    return KILN_OK;
}

/* Ctrl-C is the usual way to end a source that has no end, but it cuts anything else short. */
static bool was_cut_short(const job *j, const viewing *v)
{
    if (!interrupted()) return false;
    const bool endless = v->frames && !kiln_video_describe(v->video).frames &&
                         kiln_source_kind_of(j->inputs.paths.items[v->input]) != KILN_SOURCE_FILE;
    return !endless || v->input + 1 < j->inputs.paths.count;
}

kiln_status run_video(job *j, size_t input, kiln_error *err)
{
    viewing v = {.input = input};
    j->clip = &v.clip;
    interrupts_defer();
    v.read = open_video(j, &v, &v.why_not_read);
    kiln_status status = v.read ? KILN_OK : view(j, &v, err);
    interrupts_restore();
    j->clip = nullptr;
    if (!status && v.read) {
        *err = v.why_not_read;
        status = tolerate(&j->inputs, v.read, err);
    }
    if (!status && was_cut_short(j, &v))
        status = kiln_fail(err, KILN_INVALID, "stopped after %s of %s",
                           count_of(v.frames, "frame").text, v.clip.name.text);
    kiln_video_writer_free(v.clip.writer);
    kiln_video_free(v.video);
    return status;
}
