/* Zip archives, with stored or deflated members. */
#ifndef SPRIG_NPZ_ZIP_H
#define SPRIG_NPZ_ZIP_H

#include "input.h"

#define ZIP_MEMBER_MAGIC "PK\3\4"

enum { ZIP_MEMBER_HEADER = 30, ZIP_NAME_LENGTH_AT = 26 };

typedef struct zip_member {
    const char *name;
    uint64_t size, packed_size;
    uint32_t crc;
    bool deflated;
    extent packed;
    uint8_t *inflated; /* A deflated member cannot be read from its middle, so it is kept in memory. */
} zip_member;

/* Lists the members and checks the CRC of each. */
const zip_member *zip_open(sprig_file *file, const input *in, uint32_t *count);
/* Any thread. The range must lie within the member. */
sprig_status zip_read(const zip_member *member, uint64_t offset, void *out, size_t length, sprig_error *err);

#endif
