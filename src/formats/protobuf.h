/* The wire format of protocol buffers, field by field, for the few messages that Stapes meets. */
#pragma once

#include "base/strings.h"

typedef enum Wire { WIRE_NUMBER = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 } Wire;

#define PROTOBUF_TAG(field, wire) ((uint64_t)(field) << 3 | (wire))

typedef struct WireBytes {
    const char *data;
    size_t length;
} WireBytes;

typedef struct WireField {
    uint64_t tag;
    uint64_t number; /* its value, if that is a number */
    WireBytes bytes; /* or else this */
    WireBytes whole;
} WireField;

/* Takes the first field off a message. False at the end, and at a broken field, where `message` is
 * left with bytes in it. */
bool protobuf_take_field(WireBytes *message, WireField *field);

/* Each appends a field. Bytes also serve for a string, and for a message within another. */
void protobuf_put_number(Buffer *message, int field, uint64_t number);
void protobuf_put_float(Buffer *message, int field, float number);
void protobuf_put_double(Buffer *message, int field, double number);
void protobuf_put_bytes(Buffer *message, int field, const void *bytes, size_t length);
