/* Darknet's [yolo] loss, written from its description and sharing no code with Kiln's: in double
 * precision, looping over the truths, and with numerical derivatives. */
#pragma once

#include "math/settings.h"

#include <kiln/dataset.h>
#include <math.h>

typedef struct rect {
    double x, y, w, h;
} rect;

/* One image at one head. Maps are rows x columns x slots x (5 + classes). */
typedef struct lesson {
    const kiln_head *head;
    const kiln_yolo_loss *keys;
    const float *class_weights, *raw;
    int rows, columns;
    double *deltas;
    double misfit;
    int positives, second_hits, ignored, near_truths;
} lesson;

/* The left, right, top and bottom edges. */
typedef struct edges {
    double at[4];
} edges;

static edges edges_of(rect b)
{
    return (edges){{b.x - b.w / 2, b.x + b.w / 2, b.y - b.h / 2, b.y + b.h / 2}};
}

typedef struct pairing {
    double shared, either, enclosing, diagonal;
    bool overlap;
} pairing;

static pairing pair_up(edges first, rect second)
{
    const edges other = edges_of(second);
    const double *a = first.at, *b = other.at;
    const double iw = fmin(a[1], b[1]) - fmax(a[0], b[0]), ih = fmin(a[3], b[3]) - fmax(a[2], b[2]);
    const double cw = fmax(a[1], b[1]) - fmin(a[0], b[0]), ch = fmax(a[3], b[3]) - fmin(a[2], b[2]);
    return (pairing){iw * ih, (a[1] - a[0]) * (a[3] - a[2]) + second.w * second.h - iw * ih,
                     cw * ch, cw * cw + ch * ch, iw > 0 && ih > 0};
}

static double measure(kiln_overlap_kind kind, rect a, rect b)
{
    const pairing p = pair_up(edges_of(a), b);
    const double shared = p.overlap ? p.shared : 0, either = a.w * a.h + b.w * b.h - shared;
    const double iou = shared / either;
    const double v = 4 / (M_PI * M_PI) * pow(atan(b.w / b.h) - atan(a.w / a.h), 2);
    /* DIoU and CIoU only ever compare centred shapes. */
    return kind == KILN_GIOU   ? iou - (p.enclosing - either) / p.enclosing
           : kind == KILN_CIOU ? iou - v * v / (1 - iou + v + 1e-6)
                               : iou;
}

static double fit_of(kiln_overlap_kind kind, pairing p)
{
    const double iou = p.either > 0 && (p.overlap || kind == KILN_IOU) ? p.shared / p.either : 0;
    return kind == KILN_GIOU ? iou + p.either / p.enclosing : iou;
}

static void box_ascent(kiln_overlap_kind kind, rect a, rect truth, double *g)
{
    const double step = 1e-8;
    double fit[4], diagonal[4];
    for (int edge = 0; edge < 4; edge++) {
        edges up = edges_of(a), down = up;
        up.at[edge] += step;
        down.at[edge] -= step;
        const pairing high = pair_up(up, truth), low = pair_up(down, truth);
        fit[edge] = (fit_of(kind, high) - fit_of(kind, low)) / (2 * step);
        diagonal[edge] = (high.diagonal - low.diagonal) / (2 * step);
    }
    const pairing p = pair_up(edges_of(a), truth);
    const double gap[] = {truth.x - a.x, truth.y - a.y};
    const double pull = (gap[0] * gap[0] + gap[1] * gap[1]) / (p.diagonal * p.diagonal);
    for (int axis = 0, low = 0, high = 1; axis < 2; axis++, low += 2, high += 2) {
        g[axis] = fit[low] + fit[high];
        g[2 + axis] = fit[high] - fit[low];
        if (kind != KILN_DIOU && kind != KILN_CIOU) continue;
        g[axis] += 2 * gap[axis] / p.diagonal - pull * (diagonal[low] + diagonal[high]);
        g[2 + axis] += pull * (diagonal[high] - diagonal[low]) / 2;
    }
    if (kind != KILN_CIOU) return;
    const double turn = atan(truth.w / truth.h) - atan(a.w / a.h),
                 v = 4 * turn * turn / (M_PI * M_PI);
    const double alpha = v / (1 - p.shared / p.either + v + 1e-6);
    g[2] += 8 * alpha * turn * a.h / (M_PI * M_PI);
    g[3] -= 8 * alpha * turn * a.w / (M_PI * M_PI);
}

typedef struct slot {
    int row, column;
    const float *raw, *anchor;
    double *delta;
} slot;

static slot slot_at(const lesson *l, int row, int column, int number)
{
    const int start =
        ((row * l->columns + column) * l->head->slots + number) * (5 + l->head->classes);
    return (slot){row, column, l->raw + start, l->head->anchors[l->head->mask[number]],
                  l->deltas + start};
}

static double output(const lesson *l, slot s, int field)
{
    const double t = s.raw[field], squashed = l->head->new_coords ? t : 1 / (1 + exp(-t));
    return field < 2   ? squashed * l->head->scale_xy - (l->head->scale_xy - 1) / 2.0
           : field < 4 ? t
                       : squashed;
}

static rect predicted(const lesson *l, slot s)
{
    const double tw = s.raw[2], th = s.raw[3];
    const bool squared = l->head->new_coords;
    return (rect){(s.column + output(l, s, 0)) / l->columns, (s.row + output(l, s, 1)) / l->rows,
                  (squared ? 4 * tw * tw : exp(tw)) * s.anchor[0] / l->head->input_width,
                  (squared ? 4 * th * th : exp(th)) * s.anchor[1] / l->head->input_height};
}

static rect box_of(const kiln_label *label)
{
    return (rect){label->x, label->y, label->width, label->height};
}

static double weight_of(const lesson *l, const kiln_label *label)
{
    return l->class_weights ? l->class_weights[label->class_id] : 1;
}

static void add_class_deltas(lesson *l, slot s, const kiln_label *label)
{
    const double epsilon = l->keys->label_smooth_eps, k = weight_of(l, label);
    const int own = 5 + label->class_id;
    const double q = output(l, s, own);
    if (s.delta[own] != 0) {
        s.delta[own] = k * (1 - epsilon / 2 - q);
        l->second_hits++;
        return;
    }
    for (int field = 5; field < 5 + l->head->classes; field++) {
        const double hot = field == own;
        s.delta[field] = l->keys->focal_loss
                             ? (hot - output(l, s, field)) * (1 - q) * (1 - q - 2 * q * log(q)) / 2
                             : hot * (1 - epsilon) + epsilon / 2 - output(l, s, field);
    }
    if (l->class_weights && !l->keys->focal_loss) s.delta[own] *= k * l->keys->cls_normalizer;
}

static void add_box_deltas(const lesson *l, slot s, const kiln_label *label)
{
    const rect truth = box_of(label);
    const double n = l->keys->iou_normalizer * weight_of(l, label), most = l->keys->max_delta;
    double g[4];
    if (l->keys->iou_loss == KILN_SQUARED_ERROR) {
        const double w = truth.w * l->head->input_width / s.anchor[0],
                     h = truth.h * l->head->input_height / s.anchor[1];
        const double targets[] = {truth.x * l->columns - s.column, truth.y * l->rows - s.row,
                                  l->head->new_coords ? sqrt(w / 4) : log(w),
                                  l->head->new_coords ? sqrt(h / 4) : log(h)};
        for (int field = 0; field < 4; field++)
            s.delta[field] += n * (2 - truth.w * truth.h) * (targets[field] - output(l, s, field));
        return;
    }
    box_ascent(l->keys->iou_loss, predicted(l, s), truth, g);
    for (int field = 0; field < 4; field++) {
        const double factor = field >= 2 && !l->head->new_coords ? exp(output(l, s, field)) : 1;
        s.delta[field] += fmax(-most, fmin(n * g[field] * factor, most));
    }
}

static void visit_prediction(lesson *l, slot s, const kiln_label *labels, int count)
{
    const double p = output(l, s, 4), normaliser = l->keys->obj_normalizer;
    const bool smooth = l->keys->objectness_smooth;
    const kiln_label *nearest = nullptr;
    double best = 0, top_score = 0;
    for (const kiln_label *t = labels; t < labels + count; t++) {
        const double iou = measure(KILN_IOU, predicted(l, s), box_of(t));
        if (iou > best) best = iou, nearest = t;
    }
    for (int c = 0; c < l->head->classes; c++)
        top_score = fmax(top_score, output(l, s, 5 + c));
    s.delta[4] = -normaliser * p;
    if (top_score > 0.25 && best > l->keys->ignore_thresh) {
        s.delta[4] = smooth ? normaliser * (best - p) : 0;
        l->ignored++;
    }
    if (!nearest || best <= l->keys->truth_thresh) return;
    const int own = 5 + nearest->class_id;
    add_class_deltas(l, s, nearest);
    add_box_deltas(l, s, nearest);
    s.delta[4] = normaliser * ((smooth ? best * best : 1) - p);
    if (smooth) s.delta[own] = weight_of(l, nearest) * (best * best - output(l, s, own));
    l->near_truths++;
}

static double shape_match(const lesson *l, kiln_overlap_kind kind, int anchor, const kiln_label *t)
{
    const float *size = l->head->anchors[anchor];
    return measure(kind,
                   (rect){0, 0, (double)size[0] / l->head->input_width,
                          (double)size[1] / l->head->input_height},
                   (rect){0, 0, t->width, t->height});
}

static void visit_truth(lesson *l, const kiln_label *t)
{
    const kiln_yolo_loss *keys = l->keys;
    int best = 0;
    for (int anchor = 1; anchor < l->head->anchor_count; anchor++)
        if (shape_match(l, KILN_IOU, anchor, t) > shape_match(l, KILN_IOU, best, t)) best = anchor;
    for (int number = 0; number < l->head->slots; number++) {
        const int anchor = l->head->mask[number];
        if (anchor != best && !(keys->iou_thresh < 1 && shape_match(l, keys->iou_thresh_kind,
                                                                    anchor, t) > keys->iou_thresh))
            continue;
        const slot s =
            slot_at(l, (int)((double)t->y * l->rows), (int)((double)t->x * l->columns), number);
        add_class_deltas(l, s, t);
        add_box_deltas(l, s, t);
        if (!keys->objectness_smooth || s.delta[4] == 0)
            s.delta[4] = weight_of(l, t) * keys->obj_normalizer * (1 - output(l, s, 4));
        l->misfit += 1 - measure(keys->iou_loss == KILN_GIOU ? KILN_GIOU : KILN_IOU,
                                 predicted(l, s), box_of(t));
        l->positives++;
    }
}

static slot slot_number(const lesson *l, int i)
{
    const int cell = i / l->head->slots;
    return slot_at(l, cell / l->columns, cell % l->columns, i % l->head->slots);
}

/* The deltas must start at zero. */
static void work_out_deltas(lesson *l, const kiln_label *labels, int count)
{
    const int slots = l->rows * l->columns * l->head->slots;
    for (int i = 0; i < slots; i++)
        visit_prediction(l, slot_number(l, i), labels, count);
    for (int t = 0; t < count; t++)
        visit_truth(l, &labels[t]);
    for (int i = 0; l->keys->iou_thresh < 1 && i < slots; i++) {
        double *delta = slot_number(l, i).delta;
        int rising = 0;
        for (int c = 0; c < l->head->classes; c++)
            rising += delta[5 + c] > 0;
        for (int field = 0; delta[4] != 0 && rising && field < 4; field++)
            delta[field] /= rising;
    }
}
