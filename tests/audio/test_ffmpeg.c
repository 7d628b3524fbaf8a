/* Every run of ffmpeg goes through a script that notes its process and its arguments. */
#include "support/support.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <sndfile.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "audio/audio.h"
#include "audio/child.h"
#include "base/files.h"
#include "base/random.h"

enum { RATE = 16000, SECONDS = 13 };

typedef struct Form {
    const char *name;
    const char *options;
    bool knows_length;
    bool never_seeks;
} Form;

/* With LATE set, the seek to 8 s goes to 11 s. */
static const char SPY[] = "#!/bin/bash\n"
                          "echo \"$$ $*\" >> runs\n"
                          "[ -z \"$LATE\" ] || set -- \"${@/#8/11}\"\n"
                          "PATH=${PATH#*:} exec ffmpeg \"$@\"\n";

static const Form FORMS[] = {
    {"-memo.m4a", "-ar 44100 -aac_coder fast -movflags +faststart", true},
    {"concat:a|b.webm", "-compression_level 0 -ac 2", true},
    {"gap.mka", "-af asetpts=PTS+gte(T\\,3)*0.7/TB -c:a pcm_s16le"},
    {"voice.wma", "", true},
    {"call.g722", ""},
    {"g722.wav", "-c:a g722", true, true},
    {"radio.aac", "-aac_coder fast"},
    {"wide.caf", "", true},
    {"flac.oga", "-c:a flac", true},
    {"talk.mp4", "-map 1 -c:v mpeg4 -aac_coder fast", true},
    {"talk.ts", "-map 1 -r 25 -c:a aac -aac_coder fast"},
};

static const char *M4A;

static double tone(double time)
{
    return 0.5 * sin(2 * M_PI * (300 + 20 * time) * time);
}

static Buffer bytes_of(const char *path)
{
    Buffer bytes = {0};
    Error error;
    assert_ok(file_read(path, SIZE_MAX, &bytes, &error), &error);
    return bytes;
}

static const char *write_bytes(const char *name, const void *bytes, size_t size)
{
    Error error;
    assert_ok(file_write(name, bytes, size, &error), &error);
    return name;
}

static void show(void *context, const char *line)
{
    (void)context;
    print_error("%s\n", line);
}

static void make_forms(void)
{
    AUTO(buffer_free) Buffer line = {0};
    buffer_append_string(
        &line, "ffmpeg -v error -nostdin -i tone.wav -f lavfi -i color=s=32x32:r=2:d=13 ");
    for (const Form *form = FORMS; form < FORMS + COUNT_OF(FORMS); form++) {
        buffer_printf(&line, "-map 0 %s file:%s ", form->options, form->name);
    }
    buffer_append_string(&line, "-map 1 -c:v mpeg4 mute.mp4");
    char *arguments[128] = {0};
    size_t count = 0;
    for (char *rest = line.data, *word; (word = strsep(&rest, " "));) {
        arguments[count] = word;
        count += word[0] != '\0';
    }
    Child child;
    int status = -1;
    assert_true(child_start(&child, arguments, STDIN_FILENO, show, NULL));
    assert_true(child_wait(&child, &status) && status == 0);
}

static int set_up(void **state)
{
    (void)state;
    assert_int_equal(chdir(scratch_path(".")), 0);
    SF_INFO info = {.samplerate = RATE, .channels = 1, .format = SF_FORMAT_WAV | SF_FORMAT_PCM_16};
    SNDFILE *file = sf_open("tone.wav", SFM_WRITE, &info);
    AUTO_FREE float *samples = allocate((size_t)SECONDS * RATE, sizeof *samples);
    for (int i = 0; i < SECONDS * RATE; i++) {
        samples[i] = (float)tone((double)i / RATE);
    }
    sf_writef_float(file, samples, (sf_count_t)SECONDS * RATE);
    sf_close(file);
    make_forms();
    M4A = FORMS[0].name;
    chmod(scratch_file("spy/ffmpeg", SPY), 0755);
    AUTO_FREE char *path = string_format("%s:%s", scratch_path("spy"), getenv("PATH"));
    return setenv("PATH", path, 1);
}

/* A letter for each run since the last call: Count, Seek, or read from the Beginning. */
static void expect_runs(const char *expected)
{
    AUTO(buffer_free) Buffer log = bytes_of("runs");
    char letters[64] = {0};
    size_t count = 0;
    for (char *rest = log.data, *line; (line = strsep(&rest, "\n")) && line[0];) {
        letters[count++] = strstr(line, "framecrc") ? 'C' : strstr(line, " -ss ") ? 'S' : 'B';
    }
    assert_string_equal(letters, expected);
    scratch_file("runs", "");
}

static int forget_runs(void **state)
{
    (void)state;
    scratch_file("runs", "");
    return 0;
}

static Samples load(AudioClip clip)
{
    Samples samples = {0};
    Error error;
    assert_ok(audio_load(&clip, RATE, &samples, &error), &error);
    return samples;
}

static void expect_refused(AudioClip clip, const char *cause)
{
    AUTO(samples_free) Samples samples = {0};
    Error error;
    assert_fails(audio_load(&clip, RATE, &samples, &error), &error, cause);
    assert_true(string_starts_with(error.message, clip.path));
    assert_null(strstr(error.message, "stdin"));
}

/* A shift by one sample makes an error of 0.15; noise that a decoder draws makes far less. */
static void expect_stretch_of(const Samples *whole, AudioClip clip)
{
    enum { EDGE = 200 }; /* where the resampler rings */
    AUTO(samples_free) Samples part = load(clip);
    assert_int_equal(part.count, lround(clip.duration * RATE));
    for (size_t i = EDGE; i + EDGE < part.count; i++) {
        assert_near(part.items[i], whole->items[lround(clip.offset * RATE) + i], 0.01);
    }
}

static void every_form_reads_whole_and_by_seeking(void **state)
{
    (void)state;
    for (const Form *form = FORMS; form < FORMS + COUNT_OF(FORMS); form++) {
        AUTO(samples_free) Samples whole = load((AudioClip){form->name});
        /* Encoders add up to two blocks. */
        assert_in_range(whole.count, (SECONDS - 0.1) * RATE, (SECONDS + 0.15) * RATE);
        int crossings = 0;
        for (int i = 5 * RATE; i < 6 * RATE; i++) {
            crossings += whole.items[i] < 0 && whole.items[i + 1] >= 0;
        }
        assert_in_range(crossings, 520 - 4, 520 + 4);
        expect_stretch_of(&whole, (AudioClip){form->name, 11.5, 1});
        double seconds = 0;
        Error error;
        assert_ok(audio_measure(&(AudioClip){form->name}, &seconds, &error), &error);
        assert_near(seconds * RATE, (double)whole.count, 1);
        expect_runs(form->never_seeks ? "BCB" : "BCS");
    }
}

static void a_stretch_is_the_same_before_and_after_its_scan_is_kept(void **state)
{
    (void)state;
    AUTO(buffer_free) Buffer bytes = bytes_of(M4A);
    AudioClip clip = {write_bytes("copy.wav", bytes.data, bytes.length), 11, 1};
    AUTO(samples_free) Samples first = load(clip);
    AUTO(samples_free) Samples second = load(clip);
    assert_memory_equal(first.items, second.items, RATE * sizeof(float));
    double energy = 0;
    for (int i = 0; i < RATE; i++) {
        energy += pow(first.items[i] - tone(11 + (double)i / RATE), 2);
    }
    assert_near(sqrt(energy / RATE), 0, 0.03); /* a shift by one sample makes 0.1 */
    expect_refused((AudioClip){clip.path, 12, 2}, "runs past the end");
    expect_runs("CSS");
}

static void a_seek_that_lands_late_is_not_believed(void **state)
{
    (void)state;
    AUTO(samples_free) Samples whole = load((AudioClip){M4A});
    setenv("LATE", "yes", 1);
    expect_stretch_of(&whole, (AudioClip){M4A, 11.5, 1});
    unsetenv("LATE");
    expect_runs("BSB");
}

static void a_cut_file_is_never_a_shorter_clip(void **state)
{
    (void)state;
    for (const Form *form = FORMS; form < FORMS + COUNT_OF(FORMS); form++) {
        if (form->knows_length) {
            AUTO(buffer_free) Buffer bytes = bytes_of(form->name);
            expect_refused((AudioClip){write_bytes("cut", bytes.data, bytes.length * 6 / 10)},
                           "cut short");
        }
    }
    AUTO(buffer_free) Buffer bytes = bytes_of(M4A);
    memset(bytes.data + bytes.length / 2, 0, 2000);
    AudioClip holed = {write_bytes("holed", bytes.data, bytes.length)};
    double seconds;
    Error error;
    assert_fails(audio_measure(&holed, &seconds, &error), &error, "damaged");
    expect_refused((AudioClip){"mute.mp4"}, "has no audio track");
}

static void a_member_is_read_within_its_bounds(void **state)
{
    (void)state;
    AUTO(buffer_free) Buffer member = bytes_of("talk.mp4"); /* whose index comes last */
    AUTO(buffer_free) Buffer tar = bytes_of("tone.wav");
    size_t offset = tar.length;
    buffer_append(&tar, member.data, member.length);
    buffer_append(&tar, member.data, member.length);
    AudioClip clip = {write_bytes("all.tar", tar.data, tar.length),
                      .member = {"talk.mp4", offset, member.length}};
    AUTO(samples_free) Samples alone = load((AudioClip){"talk.mp4"});
    AUTO(samples_free) Samples within = load(clip);
    assert_int_equal(within.count, alone.count);
    assert_memory_equal(within.items, alone.items, alone.count * sizeof(float));
    clip.member.size /= 2;
    expect_refused(clip, "all.tar:talk.mp4: the file is cut short or damaged (ffmpeg: moov atom");
}

/* A second of speech frames and two of a pause, over and over, ending in a pause. */
static Buffer amr_bytes(const char *magic, int speech_size, int pause_type)
{
    enum { GOOD = 4, NO_DATA = 15 };
    Buffer bytes = {0};
    Random random = {.key = 1};
    buffer_append_string(&bytes, magic);
    for (int frame = 0; frame < 15 * 50; frame++) {
        int type = frame % 150 < 50 ? 0 : frame % 10 == 0 ? pause_type : NO_DATA;
        buffer_append(&bytes, &(uint8_t){type << 3 | GOOD}, 1);
        for (int i = 0; i < (type == 0 ? speech_size : type == NO_DATA ? 0 : 5); i++) {
            buffer_append(&bytes, &(uint8_t){random_bits(&random)}, 1);
        }
    }
    return bytes;
}

static void the_pauses_of_amr_keep_their_length(void **state)
{
    (void)state;
    Buffer files[] = {amr_bytes("#!AMR\n", 12, 8), amr_bytes("#!AMR-WB\n", 17, 9)};
    for (Buffer *bytes = files; bytes < files + COUNT_OF(files); bytes++) {
        const char *path = write_bytes("phone", bytes->data, bytes->length);
        AUTO(samples_free) Samples whole = load((AudioClip){path});
        assert_int_equal(whole.count, 15 * RATE);
        for (int second = 0; second < 15; second++) {
            float loudest = 0;
            for (int i = RATE / 10; i < RATE - RATE / 10; i++) {
                loudest = fmaxf(loudest, fabsf(whole.items[second * RATE + i]));
            }
            assert_int_equal(loudest > 1e-4, second % 3 == 0);
        }
        AUTO(samples_free) Samples part = load((AudioClip){path, 11.5, 1});
        assert_near(part.items[RATE / 2 - 400], 0, 1e-5);
        assert_true(fabsf(part.items[RATE / 2 + 800]) + fabsf(part.items[RATE / 2 + 801]) > 1e-5);
        expect_refused((AudioClip){write_bytes("cut", bytes->data, 20)}, "within an AMR frame");
        buffer_free(bytes);
    }
}

static const char *write_shortened_sphere(int declared)
{
    static const char EIGHT_SILENT_BLOCKS[] =
        "ajkg\2\xFB\x72\xE0\x13\x32\x42\x10\x84\x21\x08\x80\x00";
    char bytes[1024 + sizeof EIGHT_SILENT_BLOCKS] = {0};
    snprintf(bytes, sizeof bytes,
             "NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i %d\nsample_rate -i 16000\n"
             "sample_n_bytes -i 2\nsample_byte_format -s2 01\n"
             "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n",
             declared);
    memcpy(bytes + 1024, EIGHT_SILENT_BLOCKS, sizeof EIGHT_SILENT_BLOCKS);
    return write_bytes("shortened.sph", bytes, sizeof bytes - 1);
}

static void compressed_sphere_is_held_to_its_header(void **state)
{
    (void)state;
    AUTO(samples_free) Samples samples = load((AudioClip){write_shortened_sphere(2048)});
    assert_int_equal(samples.count, 2048);
    const char *path = write_shortened_sphere(4096);
    expect_refused((AudioClip){path}, "holds 2048 of its 4096 samples");
    expect_refused((AudioClip){path, 0, 0.1}, "holds 2048 of its 4096 samples");
}

static void playlists_and_text_never_reach_ffmpeg(void **state)
{
    (void)state;
    expect_refused((AudioClip){scratch_file("a.m4a", "#EXTM3U\n#EXTINF:13,\ntalk.ts\n")},
                   "a playlist");
    expect_refused((AudioClip){scratch_file("a.mp4", "ffconcat version 1.0\nfile tone.wav\n")},
                   "a playlist");
    expect_refused((AudioClip){scratch_file("a.m4a", "<MPD>talk.mp4</MPD>")}, "text, not audio");
    expect_runs("");
    /* With a container's mark, it reaches only that container's demuxer. */
    const char *marked = scratch_file("a.m3u8", "#EXTftyp\n#EXTM3U\n#EXTINF:13,\ntalk.ts\n");
    expect_refused((AudioClip){marked}, "damaged");
    AUTO(buffer_free) Buffer log = bytes_of("runs");
    assert_contains(log.data, "-protocol_whitelist subfile,file -f mov ");
}

/* Without its status, a run that failed could pass for a shorter clip. */
static void a_host_that_ignores_children_is_told_so(void **state)
{
    (void)state;
    AUTO(samples_free) Samples samples = {0};
    Error error;
    signal(SIGCHLD, SIG_IGN);
    bool loaded = audio_load(&(AudioClip){M4A}, RATE, &samples, &error);
    signal(SIGCHLD, SIG_DFL);
    assert_fails(loaded, &error, "ignores SIGCHLD");
}

static void a_missing_ffmpeg_is_named(void **state)
{
    (void)state;
    AUTO(buffer_free) Buffer bytes = bytes_of(M4A);
    AudioClip clip = {write_bytes("new.m4a", bytes.data, bytes.length), 0, 1};
    AUTO_FREE char *path = string_copy(getenv("PATH"));
    setenv("PATH", scratch_path("nothing"), 1);
    expect_refused(clip, "M4A or MP4 needs the ffmpeg program");
    expect_refused((AudioClip){"call.g722"}, "apt install ffmpeg");
    setenv("PATH", path, 1);
    AUTO(samples_free) Samples samples = load(clip);
    assert_int_equal(samples.count, RATE);
}

/* Sends signals to ffmpeg while it waits for room in its pipe, and then reads the rest. */
static bool read_despite(const int *signals, size_t count, Samples *samples, Error *error)
{
    forget_runs(NULL);
    AudioReader *reader = audio_open(&(AudioClip){"wide.caf"}, RATE, error);
    assert_ok(reader, error);
    AUTO(buffer_free) Buffer log = bytes_of("runs");
    pid_t id = (pid_t)strtol(log.data, NULL, 10);
    assert_int_equal(getpgid(id), id);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(kill(id, signals[i]), 0);
    }
    bool ok = audio_read(reader, SIZE_MAX, samples, error);
    audio_close(reader);
    return ok;
}

static void a_request_to_stop_spoils_no_clip(void **state)
{
    (void)state;
    AUTO(samples_free) Samples samples = {0};
    Error error;
    assert_ok(read_despite((int[]){SIGINT, SIGTERM, SIGHUP}, 3, &samples, &error), &error);
    assert_int_equal(samples.count, SECONDS * RATE);
    assert_fails(read_despite((int[]){SIGKILL}, 1, &samples, &error), &error, "ended by signal 9");
}

static void *open_and_abandon(void *failed)
{
    Error error;
    AudioReader *reader = audio_open(&(AudioClip){M4A}, RATE, &error);
    AUTO(samples_free) Samples samples = {0};
    *(bool *)failed = !reader || !audio_load(&(AudioClip){"call.g722"}, RATE, &samples, &error);
    audio_close(reader);
    return NULL;
}

static size_t descriptors(void)
{
    AUTO(strings_free) Strings names = {0};
    Error error;
    assert_ok(folder_list("/proc/self/fd", &names, &error), &error);
    return names.count;
}

static void nothing_is_left_behind_or_taken(void **state)
{
    (void)state;
    int input[2];
    assert_int_equal(pipe(input), 0);
    assert_int_equal(write(input[1], "q", 1), 1); /* which would tell ffmpeg to quit */
    dup2(input[0], STDIN_FILENO);
    close(input[0]);
    close(input[1]);
    size_t before = descriptors();
    pthread_t threads[3];
    bool failed[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, open_and_abandon, &failed[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        assert_false(failed[i]);
    }
    assert_int_equal(descriptors(), before);
    assert_true(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    assert_int_equal(getchar(), 'q');
}

#define TEST(name) cmocka_unit_test_setup(name, forget_runs)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_form_reads_whole_and_by_seeking),
        TEST(a_stretch_is_the_same_before_and_after_its_scan_is_kept),
        TEST(a_seek_that_lands_late_is_not_believed),
        TEST(a_cut_file_is_never_a_shorter_clip),
        TEST(a_member_is_read_within_its_bounds),
        TEST(the_pauses_of_amr_keep_their_length),
        TEST(compressed_sphere_is_held_to_its_header),
        TEST(playlists_and_text_never_reach_ffmpeg),
        TEST(a_host_that_ignores_children_is_told_so),
        TEST(a_missing_ffmpeg_is_named),
        TEST(a_request_to_stop_spoils_no_clip),
        TEST(nothing_is_left_behind_or_taken),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
