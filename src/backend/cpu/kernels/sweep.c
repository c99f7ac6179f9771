#include "backend/cpu/kernels/sweep.h"

static void copy_rows(kiln_matrix to, kiln_matrix from, int64_t rows, int64_t columns)
{
    for (int64_t r = 0; r < rows; r++, to.data += to.row, from.data += from.row) {
        if (to.column == 1 && from.column == 1 && to.streamed)
            kiln_stream_out(to.data, from.data, columns);
        else if (to.column == 1 && from.column == 1)
            memcpy(to.data, from.data, columns * sizeof(float));
        else
            for (int64_t c = 0; c < columns; c++)
                to.data[c * to.column] = from.data[c * from.column];
    }
}

static kiln_matrix from_corner(kiln_matrix m, int64_t row, int64_t column)
{
    m.data += row * m.row + column * m.column;
    return m;
}

/* Through a buffer, so that both sides are used a whole line at a time: lines that are a power of
 * two apart would not stay in the cache together. The sides are multiples of 4. */
static void transpose_tile(kiln_matrix to, kiln_matrix from, int64_t rows, int64_t columns)
{
    alignas(vec) float turned[TILE * TILE];
    for (int64_t c = 0; to.streamed && c < columns; c++)
        for (int64_t r = 0; r < rows; r += 16)
            __builtin_prefetch(from_corner(from, r, c).data, 0, 2);
    for (int64_t c = 0; c < columns; c += 4)
        for (int64_t r = 0; r < rows; r += 4)
            transpose_4x4(turned + r * TILE + c, TILE, from_corner(from, r, c).data, from.column);
    copy_rows(to, (kiln_matrix){turned, TILE, 1}, rows, columns);
}

void kiln_copy_matrix(kiln_matrix to, kiln_matrix from, int64_t rows, int64_t columns)
{
    const bool turns = to.column == 1 && from.row == 1 && from.column != 1 && columns >= 4;
    const int64_t height = turns ? rows / 4 * 4 : 0, width = columns / 4 * 4;
    for (int64_t r = 0; r < height; r += TILE)
        for (int64_t c = 0; c < width; c += TILE)
            transpose_tile(from_corner(to, r, c), from_corner(from, r, c),
                           KILN_MIN(TILE, height - r), KILN_MIN(TILE, width - c));
    if (width < columns)
        copy_rows(from_corner(to, 0, width), from_corner(from, 0, width), height, columns - width);
    if (height < rows)
        copy_rows(from_corner(to, height, 0), from_corner(from, height, 0), rows - height, columns);
}
