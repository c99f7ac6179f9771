#include "command/prompt.h"

#include "base/text.h"
#include "cli/console.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CHUNK = 65536, MOST_PATHS = 1 << 16 };

static kiln_status end_line(prompt *p, kiln_error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (!KILN_PUSH(p->pending, '\0')) return kiln_out_of_memory(err);
    char *line = p->pending.items;
    p->pending.count = 0;
    if (strncmp(line, byte_order_mark, 3) == 0) line += 3;
    line = kiln_trim(line);
    return *line ? kiln_strings_add(&p->paths, line, err) : KILN_OK;
}

static kiln_status read_chunk(prompt *p, kiln_error *err)
{
    char chunk[CHUNK];
    const ssize_t size = read(STDIN_FILENO, chunk, sizeof chunk);
    if (size < 0) return errno == EINTR ? KILN_OK : kiln_fail_errno(err, "read", "standard input");
    p->ended = size == 0;
    for (ssize_t i = 0; i < size; i++) {
        if (!chunk[i] || p->pending.count >= PATH_MAX)
            return kiln_fail(err, KILN_BAD_FILE,
                             "standard input must be UTF-8 text with an image's path a line");
        if (chunk[i] == '\n' || chunk[i] == '\r')
            KILN_TRY(end_line(p, err));
        else if (!KILN_PUSH(p->pending, chunk[i]))
            return kiln_out_of_memory(err);
    }
    return p->ended ? end_line(p, err) : KILN_OK;
}

static bool has_more(void)
{
    return poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) > 0;
}

kiln_status prompt_read(prompt *p, kiln_error *err)
{
    p->earlier += p->paths.count;
    kiln_strings_free(&p->paths);
    if (p->lone_image)
        return p->earlier ? KILN_OK : kiln_strings_add(&p->paths, p->lone_image, err);
    if (!p->earlier) prompt_again(p);
    while (!p->ended && (!p->paths.count || (p->paths.count < MOST_PATHS && has_more())))
        KILN_TRY(read_chunk(p, err));
    return KILN_OK;
}

void prompt_again(const prompt *p)
{
    if (!p->lone_image) fputs("Enter Image Path: ", stdout);
    fflush(stdout);
}

void print_prediction_time(const prompt *p, size_t index, double milliseconds)
{
    print_line(stdout, "%s: Predicted in %f milli-seconds.", p->paths.items[index], milliseconds);
}

kiln_status prompt_pass_over(prompt *p, size_t index, const kiln_error *why, kiln_error *err)
{
    FILE *list = fopen("bad.list", "ae");
    if (list) { /* only a second record of the message */
        fprintf(list, "%s\n", p->paths.items[index]);
        fclose(list);
    }
    if (p->lone_image) return kiln_fail(err, KILN_BAD_FILE, "%s", why->message);
    print_line(stderr, "darknet: %s", why->message);
    p->failures++;
    prompt_again(p);
    return KILN_OK;
}

kiln_status prompt_close(prompt *p, kiln_status status, kiln_error *err)
{
    kiln_strings_free(&p->paths);
    free(p->pending.items);
    if (status || !p->failures) return status;
    return kiln_fail(err, KILN_BAD_FILE, "%zu of %zu images failed", p->failures, p->earlier);
}
