/* From an option's text to its value. */
#ifndef IPU_ENGINE_DEVICE_OPTION_PARSERS_H
#define IPU_ENGINE_DEVICE_OPTION_PARSERS_H

#include <ipusim/session.h>

typedef struct ipu_option ipu_option;

/* Sets the field from `text`, which lasts as long as the options do, or leaves it as it was. */
typedef ipu_status *ipu_option_parser(const ipu_option *row, const char *text, void *field);

struct ipu_option {
    ipu_option_info info;
    ipu_option_parser *parse;
    size_t field_offset;
    int64_t most; /* of a count; the least is 1 */
};

ipu_option_parser ipu_parse_switch, ipu_parse_int64, ipu_parse_limit, ipu_parse_int, ipu_parse_index,
    ipu_parse_io_tiles, ipu_parse_seed, ipu_parse_real, ipu_parse_proportions, ipu_parse_partials,
    ipu_parse_reference, ipu_parse_tolerance, ipu_parse_sync, ipu_parse_device, ipu_parse_target,
    ipu_parse_folder;

#endif
