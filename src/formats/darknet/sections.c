#include "formats/darknet/sections.h"

static const kiln_section_kind kinds[] = {
    {"convolutional", "conv", kiln_lower_convolutional},
    {"connected", "conn", kiln_lower_connected},
    {"batchnorm", nullptr, kiln_lower_batchnorm},
    {"activation", nullptr, kiln_lower_activation},
    {"maxpool", "max", kiln_lower_maxpool},
    {"local_avgpool", "local_avg", kiln_lower_local_avgpool},
    {"avgpool", "avg", kiln_lower_avgpool},
    {"route", nullptr, kiln_lower_route},
    {"shortcut", nullptr, kiln_lower_shortcut},
    {"scale_channels", nullptr, kiln_lower_scale_channels},
    {"sam", nullptr, kiln_lower_sam},
    {"upsample", nullptr, kiln_lower_upsample},
    {"reorg", nullptr, kiln_lower_reorg},
    {"reorg3d", nullptr, kiln_lower_reorg3d},
    {"crop", nullptr, kiln_lower_crop},
    {"empty", "silence", kiln_lower_empty},
    {"dropout", nullptr, kiln_lower_dropout},
    {"softmax", "soft", kiln_lower_softmax},
    {"cost", nullptr, kiln_lower_cost},
    {"yolo", nullptr, kiln_lower_yolo, .is_head = true, KILN_HEAD_YOLO},
    {"Gaussian_yolo", nullptr, kiln_lower_gaussian_yolo, .is_head = true, KILN_HEAD_GAUSSIAN},
    {"region", nullptr, kiln_lower_region, .is_head = true, KILN_HEAD_REGION},

    {"rnn", .feature = "recurrent layers"},
    {"crnn", .feature = "recurrent layers"},
    {"lstm", .feature = "recurrent layers"},
    {"conv_lstm", .feature = "recurrent layers"},
    {"gru", .feature = "recurrent layers"},
    {"history", .feature = "recurrent layers"},
    {"contrastive", .feature = "contrastive learning"},
    {"local", .feature = "locally connected layers"},
    {"detection", .feature = "YOLOv1 heads"},
    {"normalization", "lrn", .feature = "local response normalisation"},
    {"implicit", .feature = "implicit layers"},
    {"implicit_add", "implicit_mul", .feature = "implicit layers"},
};

const kiln_section_kind *kiln_section_kind_of(const kiln_cfg *cfg, int layer)
{
    const char *name = kiln_cfg_layer(cfg, layer)->name;
    for (const kiln_section_kind *kind = kinds; kind < kinds + KILN_LENGTH(kinds); kind++)
        if (strcmp(kind->name, name) == 0 || (kind->alias && strcmp(kind->alias, name) == 0))
            return kind;
    return nullptr;
}

bool kiln_follows_convolution(const kiln_cfg *cfg, int layer)
{
    return layer > 0 && kiln_section_kind_of(cfg, layer - 1)->lower == kiln_lower_convolutional;
}

bool kiln_ends_with_loss(const kiln_cfg *cfg)
{
    const kiln_section_kind *last = kiln_section_kind_of(cfg, kiln_cfg_layers(cfg) - 1);
    return last->lower == kiln_lower_softmax || last->lower == kiln_lower_cost;
}

int kiln_scoring_layer(const kiln_cfg *cfg)
{
    const kiln_words transparent = KILN_WORDS("cost", "softmax", "avgpool", "maxpool",
                                              "local_avgpool", "dropout", "activation", "empty");
    for (int layer = kiln_cfg_layers(cfg) - 1; layer >= 0; layer--) {
        const kiln_section_kind *kind = kiln_section_kind_of(cfg, layer);
        if (kind->lower == kiln_lower_convolutional || kind->lower == kiln_lower_connected)
            return kiln_ends_with_loss(cfg) ? layer : -1;
        if (kiln_words_find(transparent, kind->name) < 0) break;
    }
    return -1;
}

kiln_status kiln_sections_check(const kiln_cfg *cfg, kiln_error *err)
{
    for (int layer = -1; layer < kiln_cfg_layers(cfg); layer++) {
        kiln_keys keys = kiln_keys_of(cfg, layer);
        const kiln_section_kind *kind = kiln_section_kind_of(cfg, layer);
        const bool is_net = kiln_words_find(KILN_WORDS("net", "network"), keys.section->name) >= 0;
        if (is_net != (layer < 0))
            kiln_key_fail(&keys, nullptr, KILN_BAD_FILE,
                          "is out of place: a cfg starts with its one [net] section");
        else if (!is_net && !kind)
            kiln_key_fail(&keys, nullptr, KILN_BAD_FILE, "is an unknown section%s",
                          kiln_words_suggest(KILN_WORDS_OF(kinds), keys.section->name).text);
        else if (!is_net && !kind->lower)
            kiln_key_fail(&keys, nullptr, KILN_UNSUPPORTED, "Kiln does not support %s",
                          kind->feature);
        KILN_TRY(kiln_keys_check(&keys, err));
    }
    return KILN_OK;
}
