/* A pickle is a program for a stack machine. This runs it without recursion, so no depth of nesting
 * can harm it, and the limits on its bytes and its steps bound the memory. */
#include "formats/pickle.h"

#include <string.h>

#include "base/utf8.h"

enum { PIECE_BYTES = 64 << 10, MAX_BYTES = 128 << 20, MAX_STEPS = 8 << 20 };

/* The first failure is kept, and every step after it is harmless: reads give zeros, and an empty
 * stack gives a spare value. */
typedef struct Machine {
    Extent file;
    ARRAY(char) loaded; /* from the start of `file` */
    size_t position;
    size_t steps;
    Arena *arena;
    ARRAY(Pickle *) stack;
    ARRAY(size_t) marks;
    ARRAY(Pickle *) memo;
    size_t name_bytes; /* of the globals, whose parts may come from the memo many times */
    Pickle persistent;
    Pickle spare;
    bool failed;
    Error *error;
} Machine;

static void require(Machine *machine, bool condition, const char *problem)
{
    if (!condition && !machine->failed) {
        machine->failed = true;
        error_set(machine->error, "its pickle %s at byte %zu", problem, machine->position);
    }
}

/* Valid until the next read. NULL after a failure. */
static const char *read_bytes(Machine *machine, uint64_t size)
{
    require(machine, extent_holds(machine->file, machine->position, size), "is cut short");
    require(machine, machine->position + size <= MAX_BYTES, "passes the limit of 128 MiB");
    if (machine->failed) {
        return NULL;
    }
    size_t had = machine->loaded.count;
    if (machine->position + size > had) {
        size_t wanted = MIN(machine->position + size + PIECE_BYTES, machine->file.size);
        array_reserve(&machine->loaded, wanted);
        machine->loaded.count = wanted;
        if (!extent_read(machine->file, had, machine->loaded.items + had, wanted - had,
                         machine->error)) {
            machine->failed = true;
            return NULL;
        }
    }
    machine->position += size;
    return machine->loaded.items + machine->position - size;
}

static uint64_t read_unsigned(Machine *machine, size_t width)
{
    const char *bytes = read_bytes(machine, width);
    uint64_t number = 0;
    for (size_t i = 0; bytes && i < width; i++) {
        number |= (uint64_t)(unsigned char)bytes[i] << 8 * i;
    }
    return number;
}

static void push(Machine *machine, Pickle value)
{
    array_push(&machine->stack, arena_copy(machine->arena, &value, sizeof value));
}

/* How many values lie above the newest mark. */
static size_t reachable(const Machine *machine)
{
    size_t marks = machine->marks.count;
    return machine->stack.count - (marks ? machine->marks.items[marks - 1] : 0);
}

static Pickle *top(Machine *machine)
{
    require(machine, reachable(machine) > 0, "is corrupt");
    return machine->failed ? &machine->spare : machine->stack.items[machine->stack.count - 1];
}

static Pickle *pop(Machine *machine)
{
    Pickle *value = top(machine);
    machine->stack.count -= !machine->failed;
    return value;
}

/* Removes the newest mark, and returns how many values lay above it. */
static size_t unmark(Machine *machine)
{
    require(machine, machine->marks.count > 0, "is corrupt");
    size_t count = reachable(machine);
    machine->marks.count -= !machine->failed;
    return count;
}

static void add_item(Arena *arena, Pickle *container, Pickle *item)
{
    /* The room doubles whenever the count reaches a power of two. */
    size_t count = container->count;
    if ((count & (count - 1)) == 0) {
        Pickle **items = arena_allocate(arena, MAX(2 * count, 1), sizeof *items);
        container->items = count ? memcpy(items, container->items, count * sizeof *items) : items;
    }
    container->items[container->count++] = item;
}

static void move_items(Machine *machine, size_t count, Pickle *container)
{
    machine->stack.count -= count;
    for (size_t i = 0; i < count; i++) {
        add_item(machine->arena, container, machine->stack.items[machine->stack.count + i]);
    }
}

static void make_list(Machine *machine, size_t count)
{
    require(machine, count <= reachable(machine), "is corrupt");
    if (!machine->failed) {
        Pickle list = {PICKLE_LIST};
        move_items(machine, count, &list);
        push(machine, list);
    }
}

/* Moves the top `count` values into the list or dict below them. */
static void fill(Machine *machine, PickleKind kind, size_t count)
{
    require(machine, count < reachable(machine), "is corrupt");
    if (machine->failed) {
        return;
    }
    Pickle *container = machine->stack.items[machine->stack.count - count - 1];
    require(machine, container->kind == kind || container->kind == PICKLE_OBJECT, "is corrupt");
    require(machine, kind == PICKLE_LIST || count % 2 == 0, "is corrupt");
    /* Nothing needs what is appended to an object. */
    bool dropped = kind == PICKLE_LIST && container->kind == PICKLE_OBJECT;
    move_items(machine, count, dropped ? &(Pickle){0} : container);
}

static void push_integer(Machine *machine, uint64_t width, bool is_signed)
{
    if (width > sizeof(int64_t)) {
        read_bytes(machine, width);
        push(machine, (Pickle){PICKLE_OPAQUE});
        return;
    }
    uint64_t sign = is_signed && width ? UINT64_C(1) << (8 * width - 1) : 0;
    uint64_t bits = (read_unsigned(machine, width) ^ sign) - sign;
    push(machine, (Pickle){PICKLE_INTEGER, .integer = (int64_t)bits});
}

static void push_real(Machine *machine)
{
    uint64_t bits = __builtin_bswap64(read_unsigned(machine, sizeof bits));
    Pickle value = {PICKLE_REAL};
    memcpy(&value.real, &bits, sizeof bits);
    push(machine, value);
}

static void push_string(Machine *machine, size_t length_width, bool is_text)
{
    uint64_t length = read_unsigned(machine, length_width);
    const char *bytes = read_bytes(machine, length);
    if (bytes && is_text && !memchr(bytes, 0, length) && utf8_valid(bytes, length)) {
        push(machine, (Pickle){PICKLE_STRING, .text = arena_string(machine->arena, bytes, length)});
    } else {
        push(machine, (Pickle){PICKLE_OPAQUE});
    }
}

static void push_line(Machine *machine)
{
    size_t start = machine->position;
    for (bool ended = false; !ended && !machine->failed;) {
        ended = read_unsigned(machine, 1) == '\n';
    }
    if (!machine->failed) {
        char *line = arena_string(machine->arena, machine->loaded.items + start,
                                  machine->position - start - 1);
        push(machine, (Pickle){PICKLE_STRING, .text = line});
    }
}

/* Safety does not rest on this list, since nothing is ever called. But a checkpoint may name any
 * class of its author's, and one that names these was made to harm whoever loads it in Python. */
static bool is_hostile(const char *global)
{
    static const char *const starts[] = {"builtins.__import__",
                                         "builtins.compile",
                                         "builtins.eval",
                                         "builtins.exec",
                                         "builtins.open",
                                         "__builtin__.__import__",
                                         "__builtin__.compile",
                                         "__builtin__.eval",
                                         "__builtin__.exec",
                                         "__builtin__.open",
                                         "ctypes.",
                                         "importlib.",
                                         "io.open",
                                         "_io.open",
                                         "nt.",
                                         "os.",
                                         "posix.",
                                         "pty.",
                                         "runpy.",
                                         "shutil.",
                                         "socket.",
                                         "subprocess.",
                                         "commands."};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (string_starts_with(global, starts[i])) {
            return true;
        }
    }
    return false;
}

static void make_global(Machine *machine)
{
    const Pickle *name = pop(machine);
    const Pickle *module = pop(machine);
    require(machine, name->kind == PICKLE_STRING && module->kind == PICKLE_STRING, "is corrupt");
    if (!machine->failed) {
        AUTO_FREE char *text = string_format("%s.%s", module->text, name->text);
        machine->name_bytes += strlen(text);
        require(machine, machine->name_bytes <= MAX_BYTES, "passes the limit of 128 MiB of names");
        if (is_hostile(text)) {
            machine->failed = true;
            error_set(
                machine->error,
                "its pickle names %s, which runs code or reaches the system; nothing was run, "
                "but do not trust this file",
                text);
        }
        char *copy = arena_text(machine->arena, text);
        push(machine, (Pickle){PICKLE_GLOBAL, .text = copy});
    }
}

static void make_object(Machine *machine)
{
    const Pickle *arguments = pop(machine);
    const Pickle *maker = pop(machine);
    require(machine, arguments->kind == PICKLE_LIST, "is corrupt");
    const char *name = maker->kind == PICKLE_GLOBAL ? maker->text : "a computed function";
    if (string_equal(name, "collections.OrderedDict") && !arguments->count) {
        push(machine, (Pickle){PICKLE_DICT});
    } else {
        push(machine, (Pickle){PICKLE_OBJECT, .text = name, .arguments = arguments});
    }
}

static void set_state(Machine *machine)
{
    const Pickle *state = pop(machine);
    top(machine)->state = state;
}

static void remember(Machine *machine, uint64_t place)
{
    require(machine, place <= machine->steps, "is corrupt");
    Pickle *value = top(machine);
    if (!machine->failed) {
        while (machine->memo.count <= place) {
            array_push(&machine->memo, NULL);
        }
        machine->memo.items[place] = value;
    }
}

static void recall(Machine *machine, uint64_t place)
{
    require(machine, place < machine->memo.count && machine->memo.items[place], "is corrupt");
    if (!machine->failed) {
        array_push(&machine->stack, machine->memo.items[place]);
    }
}

/* Each of these three says whether the instruction is one of its own. */
static bool run_scalar(Machine *machine, PickleCode code)
{
    switch (code) {
    case CODE_NONE:
        push(machine, (Pickle){PICKLE_NONE});
        return true;
    case CODE_NEWTRUE:
    case CODE_NEWFALSE:
        push(machine, (Pickle){PICKLE_BOOL, .integer = code == CODE_NEWTRUE});
        return true;
    case CODE_BININT1:
    case CODE_BININT2:
        push_integer(machine, code == CODE_BININT1 ? 1 : 2, false);
        return true;
    case CODE_BININT:
        push_integer(machine, 4, true);
        return true;
    case CODE_LONG1:
    case CODE_LONG4:
        push_integer(machine, read_unsigned(machine, code == CODE_LONG1 ? 1 : 4), true);
        return true;
    case CODE_BINFLOAT:
        push_real(machine);
        return true;
    case CODE_SHORT_BINUNICODE:
    case CODE_SHORT_BINSTRING:
    case CODE_SHORT_BINBYTES:
        push_string(machine, 1, code != CODE_SHORT_BINBYTES);
        return true;
    case CODE_BINUNICODE:
    case CODE_BINSTRING:
    case CODE_BINBYTES:
        push_string(machine, 4, code != CODE_BINBYTES);
        return true;
    case CODE_BYTEARRAY8:
        push_string(machine, 8, false);
        return true;
    default:
        return false;
    }
}

static bool run_compound(Machine *machine, PickleCode code)
{
    switch (code) {
    case CODE_EMPTY_DICT:
        push(machine, (Pickle){PICKLE_DICT});
        return true;
    case CODE_EMPTY_LIST:
    case CODE_EMPTY_TUPLE:
    case CODE_EMPTY_SET:
        make_list(machine, 0);
        return true;
    case CODE_TUPLE1:
    case CODE_TUPLE2:
    case CODE_TUPLE3:
        make_list(machine, code - CODE_TUPLE1 + 1);
        return true;
    case CODE_TUPLE:
    case CODE_FROZENSET:
        make_list(machine, unmark(machine));
        return true;
    case CODE_APPEND:
    case CODE_APPENDS:
    case CODE_ADDITEMS:
        fill(machine, PICKLE_LIST, code == CODE_APPEND ? 1 : unmark(machine));
        return true;
    case CODE_SETITEM:
    case CODE_SETITEMS:
        fill(machine, PICKLE_DICT, code == CODE_SETITEM ? 2 : unmark(machine));
        return true;
    case CODE_GLOBAL:
        push_line(machine);
        push_line(machine);
        make_global(machine);
        return true;
    case CODE_STACK_GLOBAL:
        make_global(machine);
        return true;
    case CODE_NEWOBJ_EX:
        pop(machine);
        make_object(machine);
        return true;
    case CODE_NEWOBJ:
    case CODE_REDUCE:
        make_object(machine);
        return true;
    case CODE_BUILD:
        set_state(machine);
        return true;
    case CODE_BINPERSID:
        push(machine, (Pickle){PICKLE_PERSISTENT, .arguments = pop(machine)});
        add_item(machine->arena, &machine->persistent, top(machine));
        return true;
    default:
        return false;
    }
}

static bool run_control(Machine *machine, PickleCode code)
{
    switch (code) {
    case CODE_PROTO:
    case CODE_FRAME:
        read_bytes(machine, code == CODE_PROTO ? 1 : 8);
        return true;
    case CODE_MARK:
        array_push(&machine->marks, machine->stack.count);
        return true;
    case CODE_POP:
        pop(machine);
        return true;
    case CODE_POP_MARK:
        make_list(machine, unmark(machine));
        pop(machine);
        return true;
    case CODE_BINPUT:
    case CODE_LONG_BINPUT:
        remember(machine, read_unsigned(machine, code == CODE_BINPUT ? 1 : 4));
        return true;
    case CODE_MEMOIZE:
        remember(machine, machine->memo.count);
        return true;
    case CODE_BINGET:
    case CODE_LONG_BINGET:
        recall(machine, read_unsigned(machine, code == CODE_BINGET ? 1 : 4));
        return true;
    default:
        return false;
    }
}

const Pickle *pickle_read(Extent file, uint64_t *offset, Arena *arena, Pickle *persistent,
                          Error *error)
{
    Machine machine = {.file = extent_part(file, *offset, file.size - *offset),
                       .arena = arena,
                       .persistent = {PICKLE_LIST},
                       .error = error};
    while (!machine.failed) {
        PickleCode code = (PickleCode)read_unsigned(&machine, 1);
        if (code == CODE_STOP) {
            break;
        }
        require(&machine, ++machine.steps <= MAX_STEPS, "has too many instructions");
        bool known = run_control(&machine, code) || run_scalar(&machine, code) ||
                     run_compound(&machine, code);
        require(&machine, known, "has an unknown instruction");
    }
    const Pickle *root = pop(&machine);
    *offset += machine.position;
    if (persistent) {
        *persistent = machine.persistent;
    }
    free(machine.loaded.items);
    free(machine.stack.items);
    free(machine.marks.items);
    free(machine.memo.items);
    return machine.failed ? NULL : root;
}

const Pickle *pickle_member(const Pickle *value, const char *key)
{
    bool has_keys = pickle_is(value, PICKLE_DICT) || pickle_is(value, PICKLE_OBJECT);
    for (size_t i = has_keys ? value->count : 0; i > 0; i -= 2) {
        const Pickle *name = value->items[i - 2];
        if (name->kind == PICKLE_STRING && string_equal(name->text, key)) {
            return value->items[i - 1];
        }
    }
    return NULL;
}
