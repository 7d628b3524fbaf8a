/* Zip files: read in place, and written as a stream without compression. */
#pragma once

#include "base/files.h"
#include "base/string_map.h"
#include "formats/extent.h"

#define ZIP_MAGIC "PK\3\4"

typedef struct ZipMember {
    const char *name;
    uint64_t size;
    uint64_t header_offset;
    uint32_t checksum;
    bool encoded; /* compressed or encrypted */
} ZipMember;

typedef ARRAY(ZipMember) ZipMembers;

/* All zeros is empty. */
typedef struct Zip {
    Extent file;
    ZipMembers members;
    StringMap places; /* from a name to its place in `members` */
} Zip;

/* Reads the directory. Free the zip even after a failure. Errors here do not name the path. */
bool zip_read(Extent file, Zip *zip, Error *error);
void zip_free(Zip *zip);

/* NULL if there is none. */
const ZipMember *zip_find(const Zip *zip, const char *name);

/* Where a stored member's bytes lie. It is for their reader to compare the checksum. */
bool zip_locate(const Zip *zip, const ZipMember *member, Extent *bytes, Error *error);
/* Fills an empty buffer with a member of at most `limit` bytes, which may be deflated, and compares
 * its checksum. */
bool zip_load(const Zip *zip, const ZipMember *member, size_t limit, Buffer *bytes, Error *error);

/* Writes all bytes of the `index`th member. */
typedef void ZipBytes(void *context, size_t index, Output *output);

/* These take each member's name and size, and fill in the rest. Members start at multiples of 64
 * bytes. Writing fails if `write` gives another number of bytes than was promised. */
uint64_t zip_measure(ZipMembers *members);
bool zip_write(Output *output, ZipMembers *members, ZipBytes *write, void *context, Error *error);
