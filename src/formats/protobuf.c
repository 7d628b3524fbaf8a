#include "formats/protobuf.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire is little-endian");

static bool take_number(WireBytes *rest, uint64_t *number)
{
    *number = 0;
    for (int shift = 0; shift < 64 && rest->length; shift += 7) {
        uint8_t byte = (uint8_t)*rest->data++;
        rest->length--;
        *number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            return true;
        }
    }
    return false;
}

bool protobuf_take_field(WireBytes *message, WireField *field)
{
    WireBytes rest = *message;
    *field = (WireField){0};
    if (!take_number(&rest, &field->tag)) {
        return false;
    }
    Wire wire = field->tag & 7;
    uint64_t length = wire == WIRE_64_BITS ? 8 : wire == WIRE_32_BITS ? 4 : 0;
    bool ok = length || (wire == WIRE_NUMBER && take_number(&rest, &field->number)) ||
              (wire == WIRE_BYTES && take_number(&rest, &length));
    if (!ok || length > rest.length) {
        return false;
    }
    field->bytes = (WireBytes){rest.data, length};
    field->whole = (WireBytes){message->data, message->length - rest.length + length};
    *message = (WireBytes){rest.data + length, rest.length - length};
    return true;
}

static void put_varint(Buffer *message, uint64_t number)
{
    do {
        uint8_t byte = (number & 0x7F) | (number > 0x7F ? 0x80 : 0);
        buffer_append(message, &byte, 1);
        number >>= 7;
    } while (number);
}

void protobuf_put_number(Buffer *message, int field, uint64_t number)
{
    put_varint(message, PROTOBUF_TAG(field, WIRE_NUMBER));
    put_varint(message, number);
}

void protobuf_put_float(Buffer *message, int field, float number)
{
    put_varint(message, PROTOBUF_TAG(field, WIRE_32_BITS));
    buffer_append(message, &number, sizeof number);
}

void protobuf_put_double(Buffer *message, int field, double number)
{
    put_varint(message, PROTOBUF_TAG(field, WIRE_64_BITS));
    buffer_append(message, &number, sizeof number);
}

void protobuf_put_bytes(Buffer *message, int field, const void *bytes, size_t length)
{
    put_varint(message, PROTOBUF_TAG(field, WIRE_BYTES));
    put_varint(message, length);
    buffer_append(message, bytes, length);
}
