#include "cli/console.h"

#include "cli/utf8.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_TO_END "\033[K"

static bool status_shown;

char *format_printable(const char *format, va_list args)
{
    char *raw;
    if (vasprintf(&raw, format, args) < 0) return nullptr;
    char *printable = utf8_printable(raw);
    free(raw);
    return printable;
}

void print_line(FILE *stream, const char *format, ...)
{
    if (!stream) return;
    va_list args;
    va_start(args, format);
    char *line = format_printable(format, args);
    va_end(args);
    if (status_shown && is_terminal(stream)) clear_status();
    fprintf(stream, "%s\n", line ? line : "(out of memory)");
    free(line);
}

void print_blank_line(FILE *stream)
{
    print_line(stream, "%s", "");
}

void print_error(const kiln_error *err)
{
    print_line(stderr, "kiln: %s", err->message);
}

static void print_notice(void *, const char *message)
{
    print_line(stderr, "%s", message);
}

kiln_notices printed_notices(void)
{
    return (kiln_notices){.receive = print_notice};
}

bool is_terminal(FILE *stream)
{
    const char *kind = getenv("TERM");
    return stream && isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

int terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

void show_status(const char *text)
{
    fprintf(stderr, "\r%s" ERASE_TO_END, text);
    status_shown = true;
}

void clear_status(void)
{
    if (status_shown) fputs("\r" ERASE_TO_END, stderr);
    status_shown = false;
}

short_text format_duration(double seconds)
{
    short_text out;
    const int whole = (int)lround(fmin(seconds, 1e9));
    if (seconds < 0.9995)
        snprintf(out.text, sizeof out.text, "%.0f ms", 1000 * seconds);
    else if (whole < 60)
        snprintf(out.text, sizeof out.text, "%.*f s", whole < 10, seconds);
    else if (whole < 3600)
        snprintf(out.text, sizeof out.text, "%d min %02d s", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%d h %02d min", whole / 3600, whole / 60 % 60);
    return out;
}

short_text format_bytes(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024 && unit + 1 < KILN_LENGTH(units); unit++)
        amount /= 1024;
    short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, amount, units[unit]);
    return out;
}

short_text format_count(uint64_t count)
{
    char digits[24];
    const int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    short_text out = {};
    char *end = out.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0) *end++ = ',';
        *end++ = digits[i];
    }
    return out;
}

short_text count_of(uint64_t count, const char *noun)
{
    short_text out = format_count(count);
    const size_t used = strlen(out.text);
    const char *plural = strchr("sx", noun[strlen(noun) - 1]) ? "es" : "s";
    snprintf(out.text + used, sizeof out.text - used, " %s%s", noun, count == 1 ? "" : plural);
    return out;
}

kiln_path shell_word(const char *text)
{
    static const char inner_quote[] = "'\\''";
    bool plain = *text;
    for (const char *at = text; *at; at++)
        plain &= isalnum((unsigned char)*at) || strchr("+,-./:@_", *at);

    kiln_path out = {};
    char *end = out.text;
    const char *last = out.text + sizeof out.text - sizeof inner_quote - 1;
    if (!plain) *end++ = '\'';
    for (; *text && end < last; text++) {
        if (*text == '\'')
            end = stpcpy(end, inner_quote);
        else
            *end++ = *text;
    }
    if (!plain) *end = '\'';
    return out;
}
