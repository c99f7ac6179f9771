/* How boxes overlap. */
#pragma once

#include "math/settings.h"

#include <math.h>

/* Centre and size. */
typedef struct kiln_box {
    float x, y, w, h;
} kiln_box;

/* Two intervals on one axis. */
typedef struct kiln_spans {
    float shared; /* negative if they are apart */
    float enclosing;
} kiln_spans;

KILN_INLINE kiln_spans kiln_spans_of(float a, float a_size, float b, float b_size)
{
    const float a_low = a - a_size / 2, a_high = a + a_size / 2;
    const float b_low = b - b_size / 2, b_high = b + b_size / 2;
    const kiln_spans spans = {KILN_MIN(a_high, b_high) - KILN_MAX(a_low, b_low),
                              KILN_MAX(a_high, b_high) - KILN_MIN(a_low, b_low)};
    return spans;
}

KILN_INLINE float kiln_intersection(kiln_box a, kiln_box b)
{
    const float w = kiln_spans_of(a.x, a.w, b.x, b.w).shared;
    const float h = kiln_spans_of(a.y, a.h, b.y, b.h).shared;
    return w > 0 && h > 0 ? w * h : 0;
}

KILN_INLINE float kiln_iou(kiln_box a, kiln_box b)
{
    const float shared = kiln_intersection(a, b);
    return shared > 0 ? shared / (a.w * a.h + b.w * b.h - shared) : 0;
}

/* The squared distance of the centres over the squared diagonal of the enclosing box. */
KILN_INLINE float kiln_separation(kiln_box a, kiln_box b)
{
    const float w = kiln_spans_of(a.x, a.w, b.x, b.w).enclosing;
    const float h = kiln_spans_of(a.y, a.h, b.y, b.h).enclosing;
    const float diagonal = w * w + h * h;
    return diagonal > 0 ? ((a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y)) / diagonal : 0;
}

/* Whether `a` hides `b` in non-maximum suppression. A `beta` of 0 means plain IoU. */
KILN_INLINE bool kiln_suppresses(kiln_box a, kiln_box b, float overlap, float beta)
{
    const float iou = kiln_iou(a, b);
    return iou > overlap && (beta == 0 || iou - powf(kiln_separation(a, b), beta) > overlap);
}

#define KILN_4_OVER_PI_SQUARED 0.40528473f

KILN_INLINE float kiln_aspect_gap(kiln_box a, kiln_box b)
{
    return atanf(b.w / b.h) - atanf(a.w / a.h);
}

KILN_INLINE float kiln_overlap(kiln_overlap_kind kind, kiln_box a, kiln_box b)
{
    const float iou = kiln_iou(a, b);
    if (kind == KILN_GIOU) {
        const float enclosing = kiln_spans_of(a.x, a.w, b.x, b.w).enclosing *
                                kiln_spans_of(a.y, a.h, b.y, b.h).enclosing;
        const float either = a.w * a.h + b.w * b.h - kiln_intersection(a, b);
        return enclosing > 0 ? iou - (enclosing - either) / enclosing : iou;
    }
    if (kind == KILN_DIOU) return iou - powf(kiln_separation(a, b), 0.6f);
    if (kind != KILN_CIOU) return iou;
    const float gap = kiln_aspect_gap(a, b), v = KILN_4_OVER_PI_SQUARED * gap * gap;
    return iou - kiln_separation(a, b) - v * v / (1 - iou + v + 1e-6f);
}

/* One axis's part in kiln_box_ascent(): derivatives by the predicted centre and size. */
typedef struct kiln_axis_ascent {
    float centre, size;
} kiln_axis_ascent;

typedef struct kiln_box_pair {
    kiln_overlap_kind kind;
    float shared, either, enclosing; /* areas; the first is not clamped at 0 */
    float diagonal, distance;        /* squared */
    bool overlaps;
} kiln_box_pair;

/* `gap` is the truth's centre less the prediction's; `other` is the other axis. */
KILN_INLINE kiln_axis_ascent kiln_ascend_axis(const kiln_box_pair *p, float low_excess,
                                              float high_excess, float gap, kiln_spans own,
                                              kiln_spans other, float other_size)
{
    /* By how much the overlap measure grows as each edge moves outward. */
    float outward[2];
    for (int edge = 0; edge < 2; edge++) {
        const float excess = edge ? high_excess : low_excess;
        const float d_shared = excess < 0 ? other.shared : 0, d_either = other_size - d_shared;
        const float d_enclosing = excess > 0 ? other.enclosing : 0;
        outward[edge] = 0;
        if (p->either > 0 && (p->overlaps || p->kind == KILN_IOU))
            outward[edge] = (p->either * d_shared - p->shared * d_either) / (p->either * p->either);
        if (p->kind == KILN_GIOU && p->enclosing > 0)
            outward[edge] +=
                (p->enclosing * d_either - p->either * d_enclosing) / (p->enclosing * p->enclosing);
    }
    kiln_axis_ascent ascent = {outward[1] - outward[0], outward[1] + outward[0]};
    if ((p->kind == KILN_DIOU || p->kind == KILN_CIOU) && p->diagonal > 0) {
        const float low = low_excess > 0 ? 1.f : 0.f, high = high_excess > 0 ? 1.f : 0.f;
        const float pull = p->distance * own.enclosing / (p->diagonal * p->diagonal);
        ascent.centre += 2 * gap / p->diagonal - 2 * pull * (high - low);
        ascent.size += pull * (high + low);
    }
    return ascent;
}

/* The direction in which Darknet moves a predicted box `a` towards the truth `b`. It is not the
 * true gradient of any of the measures, but stock cfgs were tuned with it. */
KILN_INLINE kiln_box kiln_box_ascent(kiln_overlap_kind kind, kiln_box a, kiln_box b)
{
    const kiln_spans w = kiln_spans_of(a.x, a.w, b.x, b.w), h = kiln_spans_of(a.y, a.h, b.y, b.h);
    const float dx = b.x - a.x, dy = b.y - a.y, shared = w.shared * h.shared;
    const kiln_box_pair pair = {kind,
                                shared,
                                a.w * a.h + b.w * b.h - shared,
                                w.enclosing * h.enclosing,
                                w.enclosing * w.enclosing + h.enclosing * h.enclosing,
                                dx * dx + dy * dy,
                                w.shared > 0 && h.shared > 0};
    const kiln_axis_ascent across = kiln_ascend_axis(
        &pair, (b.x - b.w / 2) - (a.x - a.w / 2), (a.x + a.w / 2) - (b.x + b.w / 2), dx, w, h, a.h);
    const kiln_axis_ascent down = kiln_ascend_axis(
        &pair, (b.y - b.h / 2) - (a.y - a.h / 2), (a.y + a.h / 2) - (b.y + b.h / 2), dy, h, w, a.w);
    kiln_box ascent = {across.centre, down.centre, across.size, down.size};
    if (kind == KILN_CIOU) {
        const float gap = kiln_aspect_gap(a, b), v = KILN_4_OVER_PI_SQUARED * gap * gap;
        const float turn =
            2 * KILN_4_OVER_PI_SQUARED * gap * v / (1 - pair.shared / pair.either + v + 1e-6f);
        ascent.w += turn * a.h;
        ascent.h -= turn * a.w;
    }
    return ascent;
}
