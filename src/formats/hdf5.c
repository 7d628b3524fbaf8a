#include "formats/hdf5.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include "formats/extent.h"

/* What follows is the part of libhdf5's interface that has stayed the same since version 1.10. */
typedef int64_t Handle;

enum { DEFAULT = 0, READ_ONLY = 0, INNERMOST_FIRST = 0, MOST_AXES = 32 };
enum { CLASS_INTEGER = 0, CLASS_FLOAT = 1, CLASS_OPAQUE = 5, CLASS_COMPOUND = 6 };

typedef struct Fault {
    Handle class, major, minor;
    unsigned line;
    const char *function, *file, *description;
} Fault;

typedef int FaultVisit(unsigned depth, const Fault *fault, void *context);

static struct {
    int (*H5open)(void);
    int (*H5get_libversion)(unsigned *major, unsigned *minor, unsigned *release);
    int (*H5Eget_auto2)(Handle stack, void **print, void **context);
    int (*H5Eset_auto2)(Handle stack, void *print, void *context);
    int (*H5Ewalk2)(Handle stack, int direction, FaultVisit *visit, void *context);
    int (*H5Eclear2)(Handle stack);
    Handle (*H5Fopen)(const char *path, unsigned flags, Handle access);
    Handle (*H5Dopen2)(Handle file, const char *name, Handle access);
    Handle (*H5Dget_space)(Handle dataset);
    Handle (*H5Dget_type)(Handle dataset);
    uint64_t (*H5Dget_offset)(Handle dataset);
    uint64_t (*H5Dget_storage_size)(Handle dataset);
    int (*H5Dread)(Handle dataset, Handle type, Handle to, Handle from, Handle how, void *values);
    int (*H5Sget_simple_extent_dims)(Handle space, uint64_t *sizes, uint64_t *limits);
    int (*H5Tget_class)(Handle type);
    int (*H5Tget_member_index)(Handle type, const char *name);
    Handle (*H5Tcreate)(int class, size_t size);
    int (*H5Tinsert)(Handle type, const char *name, size_t offset, Handle member);
    int (*H5Idec_ref)(Handle handle);
    const Handle *H5T_NATIVE_DOUBLE_g;
    bool loaded;
} library;

/* Some builds of the library are safe for threads, by just such a lock, and some are not. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *open_library(void)
{
    static const char *const NAMES[] = {"libhdf5_serial.so", "libhdf5.so"};
    static const char *const VERSIONS[] = {".320", ".310", ".200", ".103", ""};
    void *handle = NULL;
    for (size_t i = 0; !handle && i < COUNT_OF(NAMES) * COUNT_OF(VERSIONS); i++) {
        AUTO_FREE char *name =
            string_format("%s%s", NAMES[i % COUNT_OF(NAMES)], VERSIONS[i / COUNT_OF(NAMES)]);
        handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    }
    return handle;
}

static bool load(Error *error)
{
    void *handle = open_library();
    unsigned version[3];
#define FIND(name) (library.name = (__typeof__(library.name))dlsym(handle, #name))
    library.loaded = handle && FIND(H5open) && FIND(H5get_libversion) && FIND(H5Eget_auto2) &&
                     FIND(H5Eset_auto2) && FIND(H5Ewalk2) && FIND(H5Eclear2) && FIND(H5Fopen) &&
                     FIND(H5Dopen2) && FIND(H5Dget_space) && FIND(H5Dget_type) &&
                     FIND(H5Dget_offset) && FIND(H5Dget_storage_size) && FIND(H5Dread) &&
                     FIND(H5Sget_simple_extent_dims) && FIND(H5Tget_class) && FIND(H5Idec_ref) &&
                     FIND(H5Tget_member_index) && FIND(H5Tcreate) && FIND(H5Tinsert) &&
                     FIND(H5T_NATIVE_DOUBLE_g) &&
                     library.H5get_libversion(&version[0], &version[1], &version[2]) >= 0 &&
                     (version[0] > 1 || version[1] >= 10) && library.H5open() >= 0;
    return library.loaded ||
           FAIL(error, "reading it needs libhdf5 1.10 or later: `sudo apt install libhdf5-dev`");
}

static int keep_innermost(unsigned depth, const Fault *fault, void *error)
{
    if (depth == 0 && fault->description) {
        error_set(error, "%s", fault->description);
    }
    return 0;
}

/* Call it straight after the failure, since the library's next call forgets the cause. */
static void explain(const char *what, Error *error)
{
    error_set(error, "libhdf5 gives no cause");
    library.H5Ewalk2(DEFAULT, INNERMOST_FIRST, keep_innermost, error);
    /* What a thread leaves there when it ends keeps the library from closing. */
    library.H5Eclear2(DEFAULT);
    error_prefix(error, "%s", what);
}

static void release(const Handle *handle)
{
    if (*handle >= 0) {
        library.H5Idec_ref(*handle);
    }
}

static void close_file(Hdf5Files *files, size_t place)
{
    if (files->open[place].path) {
        release(&files->open[place].handle);
        free(TAKE(files->open[place].path));
    }
}

static Handle open_file(Hdf5Files *files, const char *path, Error *error)
{
    for (size_t i = 0; i < HDF5_MOST_OPEN; i++) {
        if (string_equal(files->open[i].path, path)) {
            return files->open[i].handle;
        }
    }
    /* The library would wait for ever on a pipe. */
    Extent regular;
    if (!extent_open(path, &regular, error)) {
        return -1;
    }
    close(regular.descriptor);
    Handle handle = library.H5Fopen(path, READ_ONLY, DEFAULT);
    if (handle < 0) {
        explain("cannot be opened as HDF5", error);
        error_prefix(error, "%s", path);
        return -1;
    }
    size_t place = files->opened++ % HDF5_MOST_OPEN;
    close_file(files, place);
    files->open[place].path = string_copy(path);
    files->open[place].handle = handle;
    return handle;
}

typedef bool DatasetVisit(Handle dataset, int class, void *result, Error *error);

/* How the library prints its errors: a setting of each thread, which may be another program's. */
typedef struct Printer {
    bool known;
    void *print;
    void *context;
} Printer;

static Printer printer_silence(void)
{
    Printer before = {0};
    before.known = library.H5Eget_auto2(DEFAULT, &before.print, &before.context) >= 0;
    library.H5Eset_auto2(DEFAULT, NULL, NULL);
    return before;
}

static void printer_restore(const Printer *before)
{
    if (before->known) {
        library.H5Eset_auto2(DEFAULT, before->print, before->context);
    }
}

static bool visit_locked(Hdf5Files *files, const char *path, const char *key, DatasetVisit *visit,
                         void *result, Error *error)
{
    if (!library.loaded && !load(error)) {
        return FAIL_WITHIN(error, "%s", path);
    }
    AUTO(printer_restore) __attribute__((unused)) Printer before = printer_silence();
    Handle file = open_file(files, path, error);
    if (file < 0) {
        return false;
    }
    AUTO(release) Handle dataset = library.H5Dopen2(file, key, DEFAULT);
    if (dataset < 0) {
        explain("cannot open the dataset", error);
        return FAIL_WITHIN(error, "%s: %s", path, key);
    }
    AUTO(release) Handle type = library.H5Dget_type(dataset);
    return visit(dataset, library.H5Tget_class(type), result, error) ||
           FAIL_WITHIN(error, "%s: %s", path, key);
}

static bool visit_dataset(Hdf5Files *files, const char *path, const char *key, DatasetVisit *visit,
                          void *result, Error *error)
{
    pthread_mutex_lock(&lock);
    bool ok = visit_locked(files, path, key, visit, result, error);
    pthread_mutex_unlock(&lock);
    return ok;
}

/* h5py stores a complex number as a pair of "r" and "i". Gives the type of such a pair of doubles,
 * or -1 if the dataset holds something else. */
static Handle complex_type(Handle dataset)
{
    AUTO(release) Handle stored = library.H5Dget_type(dataset);
    if (library.H5Tget_member_index(stored, "r") < 0 ||
        library.H5Tget_member_index(stored, "i") < 0) {
        library.H5Eclear2(DEFAULT);
        return -1;
    }
    Handle pair = library.H5Tcreate(CLASS_COMPOUND, 2 * sizeof(double));
    library.H5Tinsert(pair, "r", 0, *library.H5T_NATIVE_DOUBLE_g);
    library.H5Tinsert(pair, "i", sizeof(double), *library.H5T_NATIVE_DOUBLE_g);
    return pair;
}

static bool read_matrix(Handle dataset, int class, void *result, Error *error)
{
    StoredMatrix *matrix = result;
    AUTO(release) Handle pair = class == CLASS_COMPOUND ? complex_type(dataset) : -1;
    matrix->is_complex = pair >= 0;
    if (class != CLASS_INTEGER && class != CLASS_FLOAT && !matrix->is_complex) {
        return FAIL(error, "its elements are not real, whole or complex numbers%s",
                    class == CLASS_OPAQUE ? "; is the filetype sound.hdf5?" : "");
    }
    AUTO(release) Handle space = library.H5Dget_space(dataset);
    uint64_t sizes[MOST_AXES] = {0};
    int axes = library.H5Sget_simple_extent_dims(space, sizes, NULL);
    if (!matrix_set_axes(matrix, axes, sizes, error)) {
        return false;
    }
    if (library.H5Dget_storage_size(dataset) == 0) {
        return FAIL(error, "the dataset was never written");
    }
    matrix->values = allocate(matrix_numbers(matrix), sizeof *matrix->values);
    Handle type = matrix->is_complex ? pair : *library.H5T_NATIVE_DOUBLE_g;
    if (library.H5Dread(dataset, type, DEFAULT, DEFAULT, DEFAULT, matrix->values) < 0) {
        explain("damaged, or compressed in a way that libhdf5 lacks", error);
        return false;
    }
    return true;
}

bool hdf5_read_matrix(Hdf5Files *files, const char *path, const char *key, StoredMatrix *matrix,
                      Error *error)
{
    return visit_dataset(files, path, key, read_matrix, matrix, error);
}

static bool find_bytes(Handle dataset, int class, void *result, Error *error)
{
    if (class != CLASS_OPAQUE) {
        return FAIL(error, "the dataset holds no sound file; is the filetype hdf5?");
    }
    Extent *bytes = result;
    bytes->start = library.H5Dget_offset(dataset);
    bytes->size = library.H5Dget_storage_size(dataset);
    return (bytes->start | bytes->size) <= INT64_MAX ||
           FAIL(error, "the dataset's bytes do not lie in one piece");
}

bool hdf5_find_bytes(Hdf5Files *files, const char *path, const char *key, uint64_t *offset,
                     uint64_t *size, Error *error)
{
    Extent bytes = {0};
    bool ok = visit_dataset(files, path, key, find_bytes, &bytes, error);
    *offset = bytes.start;
    *size = bytes.size;
    return ok;
}

void hdf5_close(Hdf5Files *files)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < HDF5_MOST_OPEN; i++) {
        close_file(files, i);
    }
    pthread_mutex_unlock(&lock);
}
