#include "data/reader.h"

#include "base/error.h"

#include <pthread.h>
#include <stdlib.h>

/* Beyond this many bytes of waiting pixels, no further image is begun. */
static const size_t most_bytes = (size_t)1 << 30;

typedef struct slot {
    bool ready;
    kiln_status status;
    kiln_image image;
    kiln_error err;
} slot;

struct kiln_reader {
    kiln_path_source source;
    void *context;
    size_t count, ahead;
    pthread_t *threads;
    int thread_count;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t room, filled;
    slot *slots; /* image i is in slot i % ahead */
    size_t begun, taken, waiting_bytes;
    bool stopping;
};

static size_t bytes_of(const kiln_image *image)
{
    return (size_t)image->width * image->height * 3;
}

static void *decode_images(void *argument)
{
    kiln_reader *reader = argument;
    pthread_mutex_lock(&reader->lock);
    while (!reader->stopping && reader->begun < reader->count) {
        if (reader->begun - reader->taken == reader->ahead || reader->waiting_bytes > most_bytes) {
            pthread_cond_wait(&reader->room, &reader->lock);
            continue;
        }
        const size_t index = reader->begun++;
        slot *mine = &reader->slots[index % reader->ahead];
        pthread_mutex_unlock(&reader->lock);
        const char *path = reader->source(reader->context, index);
        mine->status = path ? kiln_image_read(path, &mine->image, &mine->err) : KILN_OK;
        pthread_mutex_lock(&reader->lock);
        mine->ready = true;
        reader->waiting_bytes += bytes_of(&mine->image);
        if (index == reader->taken) pthread_cond_signal(&reader->filled);
    }
    pthread_mutex_unlock(&reader->lock);
    return nullptr;
}

kiln_status kiln_reader_start(kiln_path_source source, void *context, size_t count, int threads,
                              int ahead, kiln_reader **out, kiln_error *err)
{
    *out = nullptr;
    ahead = KILN_MAX(ahead, 1);
    threads = KILN_MIN(KILN_MAX(threads, 1), ahead);
    kiln_reader *reader = malloc(sizeof *reader);
    if (!reader) return kiln_out_of_memory(err);
    *reader = (kiln_reader){source,
                            context,
                            count,
                            (size_t)ahead,
                            .threads = calloc(threads, sizeof(pthread_t)),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .room = PTHREAD_COND_INITIALIZER,
                            .filled = PTHREAD_COND_INITIALIZER,
                            .slots = calloc(ahead, sizeof(slot))};
    while (reader->threads && reader->slots && reader->thread_count < threads &&
           pthread_create(&reader->threads[reader->thread_count], nullptr, decode_images, reader) ==
               0)
        reader->thread_count++;
    if (reader->thread_count == 0) {
        kiln_reader_free(reader);
        return kiln_fail(err, KILN_NO_MEMORY, "cannot start a thread to read images");
    }
    *out = reader;
    return KILN_OK;
}

kiln_status kiln_reader_next(kiln_reader *reader, kiln_image *out, kiln_error *err)
{
    *out = (kiln_image){};
    if (reader->taken == reader->count)
        return kiln_fail(err, KILN_INVALID, "all %zu images have been read", reader->count);
    slot *next = &reader->slots[reader->taken % reader->ahead];
    pthread_mutex_lock(&reader->lock);
    while (!next->ready)
        pthread_cond_wait(&reader->filled, &reader->lock);
    const kiln_status status = next->status;
    if (status && err) *err = next->err;
    *out = next->image;
    next->image = (kiln_image){};
    next->ready = false;
    reader->taken++;
    const bool was_full = reader->waiting_bytes > most_bytes;
    reader->waiting_bytes -= bytes_of(out);
    (was_full ? pthread_cond_broadcast : pthread_cond_signal)(&reader->room);
    pthread_mutex_unlock(&reader->lock);
    return status;
}

void kiln_reader_free(kiln_reader *reader)
{
    if (!reader) return;
    pthread_mutex_lock(&reader->lock);
    reader->stopping = true;
    pthread_cond_broadcast(&reader->room);
    pthread_mutex_unlock(&reader->lock);
    for (int i = 0; i < reader->thread_count; i++)
        pthread_join(reader->threads[i], nullptr);
    for (size_t i = 0; reader->slots && i < reader->ahead; i++)
        kiln_image_free(&reader->slots[i].image);
    pthread_cond_destroy(&reader->room);
    pthread_cond_destroy(&reader->filled);
    pthread_mutex_destroy(&reader->lock);
    free(reader->slots);
    free(reader->threads);
    free(reader);
}
