#include "data/readers/name_ranges.h"
#include "support/support.h"

#include <sys/resource.h>
#include <zlib.h>

#include "base/log.h"
#include "data/dataset.h"
#include "data/readers/records.h"

#define ROW(name, more) "{\"audio_filepath\": \"" name "\", \"text\": \"x\"" more "}\n"
#define IN(shard) ", \"shard_id\": " #shard
#define MANIFEST "/tarred_audio_manifest.json"

static Buffer notices;

static void keep_notice(const char *line)
{
    buffer_append_string(&notices, line);
}

static Strings words_of(const char *text)
{
    Strings words = {0};
    cells_split(text, ' ', &words);
    return words;
}

static Strings scratch_paths(const char *names)
{
    AUTO(strings_free) Strings words = words_of(names);
    Strings paths = {0};
    for (size_t i = 0; names[0] && i < words.count; i++) {
        strings_add(&paths, scratch_path(words.items[i]));
    }
    return paths;
}

/* Each member holds the same recording. */
static void write_tar(const char *name, const char *members)
{
    AUTO(strings_free) Strings names = words_of(members);
    AUTO(buffer_free) Buffer voice = {0};
    Error error;
    assert_ok(file_read(FIXTURES "/audio/voice.wav", SIZE_MAX, &voice, &error), &error);
    Output *output = output_open(scratch_file(name, ""), &error);
    assert_ok(output, &error);
    for (size_t i = 0; i < names.count; i++) {
        tar_begin_member(output, names.items[i], voice.length);
        output_write(output, voice.data, voice.length);
        tar_end_member(output, voice.length);
    }
    tar_finish(output);
    assert_ok(output_commit(output, &error), &error);
}

static bool read_dataset(const char *lists, const char *tars, Dataset *dataset, Error *error)
{
    AUTO(strings_free) Strings paths = scratch_paths(lists);
    AUTO(strings_free) Strings patterns = scratch_paths(tars);
    buffer_free(&notices);
    buffer_append_string(&notices, "");
    return dataset_read(dataset, paths.items, paths.count, &(RowRules){.reading.tars = patterns},
                        error);
}

/* `expected` is part of each clip's name in turn, or of a dropped row's cause, between bars. */
static uint32_t expect(const char *lists, const char *tars, const char *expected)
{
    AUTO(dataset_free) Dataset dataset = {0};
    AUTO(strings_free) Strings parts = {0};
    Error error;
    assert_ok(read_dataset(lists, tars, &dataset, &error), &error);
    cells_split(expected, '|', &parts);
    size_t kept = dataset.corpus.utterances.count;
    assert_int_equal(kept + dataset.dropped.count, parts.count);
    for (size_t i = 0; i < kept; i++) {
        AUTO_FREE char *name = audio_name(&dataset.corpus.utterances.items[i].audio);
        assert_contains(name, parts.items[i]);
    }
    for (size_t i = 0; i < dataset.dropped.count; i++) {
        assert_true(parts.items[kept + i][0] == '!');
        assert_contains(dataset.dropped.items[i].cause, parts.items[kept + i] + 1);
    }
    return dataset.checksum;
}

static void expect_refused(const char *lists, const char *tars, const char *part)
{
    AUTO(dataset_free) Dataset dataset = {0};
    Error error;
    assert_fails(read_dataset(lists, tars, &dataset, &error), &error, part);
    assert_int_equal(dataset.corpus.utterances.count + dataset.corpus.bad_rows.count, 0);
}

static void expect_names(const char *pattern, const char *expected)
{
    AUTO(strings_free) Strings found = {0};
    AUTO(strings_free) Strings names = words_of(expected);
    Error error;
    assert_ok(name_ranges_expand(pattern, &found, &error), &error);
    assert_int_equal(found.count, names.count);
    for (size_t i = 0; i < MIN(found.count, names.count); i++) {
        assert_string_equal(found.items[i], names.items[i]);
    }
}

static void patterns_expand(void **state)
{
    (void)state;
    expect_names("a_{9..11}.tar", "a_9.tar a_10.tar a_11.tar");
    expect_names("a__OP_008..10_CL_", "a_008 a_009 a_010");
    expect_names("(1..2)/[1..0]<0..0>", "1/10 1/00 2/10 2/00");
    expect_names("old(2)/{a..b}{1..2]{..1}", "old(2)/{a..b}{1..2]{..1}");
    const char *real = scratch_file("real{0..1}", "");
    expect_names(real, real);
    Error error;
    assert_fails(name_ranges_expand("{0..9999}{0..9999}", &(Strings){0}, &error), &error,
                 "more than");
}

static void every_way_to_name_a_set_gives_the_same_rows(void **state)
{
    (void)state;
    const char *rows = "_0.tar:a.wav|_0.tar:b.wav|_1.tar:c.wav";
    const char *manifests[][3] = {{ROW("a.wav", IN(0)) ROW("b.wav", IN(0)) ROW("c.wav", IN(1)),
                                   ROW("a.wav", IN(0)) ROW("b.wav", IN(0)), ROW("c.wav", IN(1))},
                                  {ROW("a.wav", "") ROW("b.wav", "") ROW("c.wav", ""),
                                   ROW("a.wav", "") ROW("b.wav", ""), ROW("c.wav", "")}};
    write_tar("set/audio_0.tar", "a.wav b.wav");
    write_tar("set/audio_1.tar", "c.wav");
    for (size_t i = 0; i < COUNT_OF(manifests); i++) {
        scratch_file("set/sharded_manifests/manifest_0.json", manifests[i][1]);
        scratch_file("set/sharded_manifests/manifest_1.json", manifests[i][2]);
        uint32_t checksum = expect("set/audio_{0..1}.tar", "", rows);
        scratch_file("set" MANIFEST, manifests[i][0]);
        scratch_file("apart/list.json", manifests[i][0]);
        const char *ways[][2] = {{"set" MANIFEST, ""},
                                 {"set/audio_{0..1}.tar", ""},
                                 {"set/audio_0.tar set/audio_1.tar", ""},
                                 {"set/sharded_manifests/manifest_{0..1}.json", ""},
                                 {"apart/list.json", "set/audio__OP_0..1_CL_.tar"},
                                 {"apart/list.json", "set/audio_1.tar set/audio_0.tar"}};
        for (size_t way = 0; way < COUNT_OF(ways); way++) {
            assert_int_equal(expect(ways[way][0], ways[way][1], rows), checksum);
            assert_string_equal(notices.data, "");
        }
        expect("set/audio_1.tar", "", "_1.tar:c.wav");
        assert_contains(notices.data, "hold 1 of its 3 rows");
    }
}

static void rows_find_their_members(void **state)
{
    (void)state;
    write_tar("names/audio_0.tar", "a.wav b.flac b.txt c-sub1.wav c.wav d.wav d.mp3 skip.wav");
    write_tar("names/audio_1.tar", "a.wav");
    scratch_file("names" MANIFEST,
                 ROW("a.wav", IN(0)) ROW("a-sub1.wav", IN(0) ", \"offset\": 0.05")
                     ROW("a.wav", IN(1) ", \"_skipme\": \"\"") ROW("/far/b.wav", IN(0))
                         ROW("c-sub1.wav", IN(0)) ROW("d.mp3", IN(0)) ROW("d.ogg", IN(0))
                             ROW("skip.wav", IN(0) ", \"_skipme\": \"noisy\"") ROW("c.wav", IN(1))
                                 ROW("a-sub2.wav", IN(0) ", \"offset\": 9"));
    expect("names" MANIFEST, "",
           "0.tar:a.wav|0.tar:a.wav|1.tar:a.wav|:b.flac|:c-sub1.wav|:d.mp3|!\"d.ogg\" could be"
           "|!shard 1 has no member \"c.wav\"|!audio_0.tar:a.wav: the offset 9 s");
    assert_contains(notices.data, "no row uses 4 of");
    assert_contains(notices.data, "\"_skipme\" leaves out 1 of");
    scratch_file("names/bare.json", ROW("a.wav", ", \"offset\": 0.05") ROW("a.wav", ""));
    expect("names/bare.json", "", ".tar:a.wav|!\"a.wav\" could be");
}

static void each_list_keeps_to_its_own_audio(void **state)
{
    (void)state;
    write_tar("train/part-00.tar", "a.wav");
    write_tar("dev/audio_0.tar", "a.wav");
    scratch_file("lists/train.json", ROW("a.wav", IN(0)));
    scratch_file("dev" MANIFEST, ROW("a.wav", IN(0)));
    scratch_file("plain/list.json", ROW("a.wav", IN(0)));
    scratch_file("plain/lost.json", ROW("lost.wav", ""));
    Error error;
    assert_ok(file_copy(FIXTURES "/audio/voice.wav", scratch_path("plain/a.wav"), &error), &error);
    expect("lists/train.json dev" MANIFEST " plain/list.json plain/lost.json",
           "train/part-{00..00}.tar",
           "part-00.tar:a.wav|dev/audio_0.tar:a.wav|plain/a.wav|!lost.wav: cannot open it");
    expect("lists/train.json", "train/part-00.tar dev/audio_0.tar", "!could be");
}

static void a_missing_or_unreadable_shard_is_named(void **state)
{
    (void)state;
    write_tar("gap/audio_0.tar", "a.wav");
    write_tar("gap/audio_2.tar", "c.wav");
    scratch_file("gap/ids.json", ROW("a.wav", IN(0)) ROW("b.wav", IN(1)));
    scratch_file("gap/bare.json", ROW("a.wav", "") ROW("b.wav", ""));
    scratch_file("alone/ids.json", ROW("a.wav", IN(0)) ROW("b.wav", IN(1)));
    scratch_file("alone/skipped.json", ROW("a.wav", ", \"_skipme\": true"));
    expect_refused("gap/ids.json", "", "gap/audio_1.tar is missing");
    expect_refused("gap/bare.json", "", "gap/audio_1.tar is missing");
    expect_refused("alone/ids.json", "", "alone/audio_0.tar is missing");
    expect_refused("alone/ids.json", "gap/audio_0.tar", "shard 1, which --tars does not name");
    expect_refused("alone/ids.json", "gap/audio_{0..2}.tar", "audio_1.tar: the shard is missing");
    expect_refused("gap/audio_{0..2}.tar", "", "audio_1.tar: the shard is missing");
    expect_refused("gap/audio_0.tar", "", "several manifests lie beside it");
    expect_refused("alone/skipped.json", "", "marks every row");

    AUTO(buffer_free) Buffer bytes = {0};
    Error error;
    assert_ok(file_read(scratch_path("gap/audio_0.tar"), SIZE_MAX, &bytes, &error), &error);
    gzFile packed = gzopen(scratch_path("gap/audio_1.tar.gz"), "wb");
    gzwrite(packed, bytes.data, bytes.length);
    gzclose(packed);
    expect_refused("gap/ids.json", "", "audio_1.tar.gz: a gzip shard cannot be read in place");
    assert_ok(file_write(scratch_path("gap/audio_1.tar"), bytes.data, 1000, &error), &error);
    expect_refused("gap/ids.json", "", "audio_1.tar: ");
}

static void there_may_be_more_shards_than_descriptors(void **state)
{
    (void)state;
    enum { SHARDS = 40 };
    AUTO(buffer_free) Buffer rows = {0};
    AUTO(buffer_free) Buffer expected = {0};
    for (int i = 0; i < SHARDS; i++) {
        AUTO_FREE char *name = string_format("many/audio_%d.tar", i);
        write_tar(name, "a.wav");
        buffer_printf(&rows, ROW("a.wav", ", \"shard_id\": %d"), i);
        buffer_printf(&expected, "%s%s", i ? "|" : "", name);
    }
    scratch_file("many" MANIFEST, rows.data);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){SHARDS / 2, limit.rlim_max}), 0);
    expect("many" MANIFEST, "", expected.data);
    setrlimit(RLIMIT_NOFILE, &limit);
}

int main(void)
{
    log_set_sink((LogSink){.notice = keep_notice});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_expand),
        cmocka_unit_test(every_way_to_name_a_set_gives_the_same_rows),
        cmocka_unit_test(rows_find_their_members),
        cmocka_unit_test(each_list_keeps_to_its_own_audio),
        cmocka_unit_test(a_missing_or_unreadable_shard_is_named),
        cmocka_unit_test(there_may_be_more_shards_than_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
