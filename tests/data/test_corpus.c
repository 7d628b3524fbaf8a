#include "data/expect.h"

#include <iconv.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/files.h"
#include "data/plain_corpus.h"

static void a_table_without_a_header_keeps_its_first_row(void **state)
{
    (void)state;
    expect("a.wav,text\nb.MP3,two", "1 a.wav<text> 2 b.MP3<two>");
    expect("one\ta.wav\ntwo\tb.wav\n", "1 a.wav<one> 2 b.wav<two>");
    expect("take1,one\nb.wav,two\n", "1 take1<one> 2 b.wav<two>");
    expect("Recordings,\n\na.wav,one\n", "3 a.wav<one>");
    expect("0,a.wav,one,1.5\n1,b.wav,two,2\n", "1 a.wav<one> 2 b.wav<two>");
}

static void headers_come_in_many_forms(void **state)
{
    (void)state;
    expect("AUDIO,Text\na,one\n", "2 a<one>");
    expect(",File Name,speaker,transcription\n0,a.wav,s,one\n", "2 a.wav<one>/s");
    expect("März;\n;\nSentence;File\nGrüße, Köln;a.wav\n;\n", "4 a.wav<Grüße, Köln>");
    expect("sep=|\npath|text|lang|Duration (ms)\na.wav|one|fr|1500\n", "3 a.wav<one>fr~1.5");
    expect("Aufnahme,text\na.wav,one\nAufnahme,text\nb.wav,two\n", "2 a.wav<one> 4 b.wav<two>");
    expect("audio,raw_text,text\na.wav,One!,one\n", "2 a.wav<one>");
}

static void values_stay_text(void **state)
{
    (void)state;
    expect("a.wav,nan\nb.wav,007\nc.wav,\nd.wav, null\xC2\xA0\n",
           "1 a.wav<nan> 2 b.wav<007> 3 c.wav<> 4 d.wav<null>");
    expect("a.wav,007\nb.wav,42\n", "1 a.wav<007> 2 b.wav<42>");
}

static void commas_in_the_last_column_need_no_quotes(void **state)
{
    (void)state;
    expect("a.wav,well, then, go\n", "1 a.wav<well, then, go>");
    expect("audio,text\na.wav,1,000\nb.wav,and so,\n", "2 a.wav<1,000> 3 b.wav<and so,>");
    expect("audio,text\na.wav,\"Hello\", she said\n", "2 a.wav<\"Hello\", she said>");
    expect("audio,text,,\na.wav,well, then,\nb.wav,two,,\n", "2 a.wav<well, then> 3 b.wav<two>");
    expect("audio,text\na.wav,one,\nb.wav,two,\n", "2 a.wav<one> 3 b.wav<two>");
}

static void cells_that_fit_no_column_make_a_bad_row(void **state)
{
    (void)state;
    expect_bad_row("audio,text,lang\na.wav,well, then,en\n", "4 cells for 3 columns");
    expect_bad_row("audio,text,lang\na.wav,well, then,\nb.wav,two,\n", "4 cells for 3 columns");
    expect_bad_row("audio,text,\na.wav,one,check this\n", "name every column");
    expect_bad_row("audio,text\na.wav\n", "no text");
    expect_bad_row("audio,text\n,one\n", "no audio file");
    expect("a.wav one\nb.wav,two\n", "2 b.wav<two> bad:1");
}

static void quotes_are_csv_where_they_can_be(void **state)
{
    (void)state;
    expect("a.wav,\"say \"\"hi\"\", please\"\r\nb.wav, \"x,\r\n\r\ny\"\r\nc.wav,z\r\n",
           "1 a.wav<say \"hi\", please> 2 b.wav<x,\n\ny> 5 c.wav<z>");
    expect("\"one\ntwo\",a.wav\nthree,b.wav\n", "1 a.wav<one\ntwo> 3 b.wav<three>");
    expect("\"a.wav\",\"say \"hi\" now\"\n", "1 a.wav<say \"hi\" now>");
    expect("path\ttext\na.wav\t\"say \"\"hi\"\"\"\n", "2 a.wav<say \"hi\">");
}

static void stray_quotes_swallow_no_rows(void **state)
{
    (void)state;
    expect("a.wav,\"Come in\nb.wav,plain\nc.wav,6' 2\"\nd.wav,\"Yes,\" he said\ne.wav,\"end",
           "1 a.wav<\"Come in> 2 b.wav<plain> 3 c.wav<6' 2\"> 4 d.wav<\"Yes,\" he said> "
           "5 e.wav<\"end>");
    expect("audio,text\na,\"Come in\nb,now\"\n", "2 a<\"Come in> 3 b<now\">");
    expect("client_id\tpath\tsentence\tage\nc\ta.mp3\t\"Whole.\"\t\n", "2 a.mp3<\"Whole.\">/c");
}

static void a_long_table_gives_every_row(void **state)
{
    (void)state;
    enum { ROWS = 20000 };
    AUTO(buffer_free) Buffer table = {0};
    for (int i = 0; i < ROWS; i++) {
        const char *form = i % 5000 == 1500 ? "\"%d" : i % 5000 == 1510 ? "%d\"" : "é%d";
        buffer_printf(&table, "%d.wav\t", i);
        buffer_printf(&table, form, i);
        buffer_append_string(&table, "\r\n");
    }
    AUTO(corpus_free) Corpus corpus = {0};
    Error error;
    assert_ok(corpus_read(&corpus, scratch_file("list", table.data), &error), &error);
    assert_int_equal(corpus.utterances.count, ROWS);
    for (size_t i = 0; i < corpus.utterances.count; i++) {
        assert_int_equal(corpus.utterances.items[i].line, i + 1);
    }
}

static void ambiguous_tables_are_refused(void **state)
{
    (void)state;
    expect_refused("a.wav,anna,one\nb.wav,bob,two\n", ":1: with no header");
    expect_refused("a.wav,123,anna\nb.wav,456,bob\n", "columns 2 and 3");
    expect_refused("a.wav,0.5,2.5,one\n", "with no header");
    expect_refused("\nfile,sentence,transcript\na.wav,x,y\n", ":2: both \"sentence\" and");
    expect_refused("path,speaker\na.wav,anna\n", ":1: the header has no column for the text");
}

static void only_an_offset_selects_a_stretch(void **state)
{
    (void)state;
    expect("{\"audio_filepath\": \"a\", \"duration\": \"1.5\", \"text\": \"x\", \"lang\": \"de\"}\n"
           "\n{\"audio_filepath\": \"a\", \"offset\": 0, \"duration\": 2, \"text\": \"\"}\n"
           "{\"audio_filepath\": \"a\", \"offset\": 3, \"duration\": null, \"text\": 7}\n",
           "1 a<x>de~1.5 3 a<>~2@0+2 4 a<7>@3+0");
    expect("file;start;end;text\na;1,250;0:01:02,25;x\n", "2 a<x>~61@1.25+61");
    expect_bad_row("file,offset,text\na,\"1,250\",x\n", "decimals or thousands");
    expect_bad_row("file,offset,text\na,-1,x\n", "negative");
    expect_bad_row("file,start,end,text\na,2,2,x\n", "duration of 0 s");
    expect_bad_row("file,duration,text\na,soon,x\n", "\"soon\" is not a number");
}

static void each_bad_line_of_a_manifest_stands_alone(void **state)
{
    (void)state;
    expect("ath\": \"a\"}\n{\"audio\": \"a\", \"text\": \"cut of\n{\"audio\": \"a\"}\n[1]\n{}\n"
           "{\"audio\": \"a\", \"text\": NaN}\n{\"audio\": \"a\", \"text\": [\"x\"]}\n"
           "{\"audio\": \"a\", \"text\": \"x\\u0000\"}\n"
           "{\"audio\": {\"path\": \"b\"}, \"sentence\": \"\\u00e9\"}\n",
           "9 b<é> bad:1 bad:2 bad:3 bad:4 bad:5 bad:6 bad:7 bad:8");
}

static void an_array_has_real_line_numbers(void **state)
{
    (void)state;
    expect("[{\"audio\":\"a\",\"text\":\"}\\\"]\\\\\"},{\"audio\":\"b\",\"text\":\"y\"}]",
           "1 a<}\"]\\> 1 b<y>");
    expect("[\n {\n  \"audio\": \"a\",\n  \"text\": \"x\"\n },\n {\"audio\": \"cut\n"
           " {\"audio\": \"b\", \"text\": \"y\"}\n]\n",
           "2 a<x> 7 b<y> bad:6");
    expect("[noise] one,a.wav\n", "1 a.wav<[noise] one>");
    expect_refused("[{\"audio\": \"a\", \"text\": \"x\"},\n", "never closed");
}

static const char *write_bytes(const void *bytes, size_t size)
{
    Error error;
    const char *path = scratch_path("bytes");
    assert_ok(file_write(path, bytes, size, &error), &error);
    return path;
}

static const char *write_encoded(const char *text, const char *encoding, size_t cut)
{
    char bytes[512];
    char *from = (char *)text;
    char *to = bytes;
    size_t left = strlen(text);
    size_t room = sizeof bytes;
    iconv_t converter = iconv_open(encoding, "UTF-8");
    assert_int_equal(iconv(converter, &from, &left, &to, &room), 0);
    iconv_close(converter);
    return write_bytes(bytes, to - bytes - cut);
}

static void every_unicode_encoding_reads_the_same(void **state)
{
    (void)state;
    const char *marked = "\xEF\xBB\xBFpath\ttext\r\ra.wav\t今天 𠮷\r\n";
    const char *encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"};
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        expect_file(write_encoded(marked, encodings[i], 0), "3 a.wav<今天 𠮷>");
    }
    expect_file(write_encoded(marked + 3, "UTF-16LE", 0), "3 a.wav<今天 𠮷>");
    expect_file_refused(write_encoded(marked, "UTF-16LE", 5), ":3: cut or damaged UTF-16LE");
    expect_refused("a.wav,one\nb.wav,Gr\xFC\xDF\n", ":2: not UTF-8 (byte 0xFC in column 9)");
}

static void gzip_is_read_and_checked(void **state)
{
    (void)state;
    const char *path = scratch_path("list.gz");
    gzFile file = gzopen(path, "wb");
    gzputs(file, "a.wav,one\nb.wav,two\n");
    gzclose(file);
    expect_file(path, "1 a.wav<one> 2 b.wav<two>");

    AUTO(buffer_free) Buffer bytes = {0};
    Error error;
    assert_ok(file_read(path, SIZE_MAX, &bytes, &error), &error);
    expect_file_refused(write_bytes(bytes.data, bytes.length - 4), "gzip data is cut short");
    bytes.data[bytes.length - 6] ^= 1;
    expect_file_refused(write_bytes(bytes.data, bytes.length), "gzip data");
}

static void a_code_page_is_named_by_the_user(void **state)
{
    (void)state;
    expect_refused("a.wav,one\nb.wav,\x80\n", "--encoding windows-1252");
    options.encoding = "windows-1252";
    expect("a.wav,Gr\xFC\xDF \x80\r\n", "1 a.wav<Grüß €>");
    expect("\xEF\xBB\xBF"
           "a.wav,Grüß",
           "1 a.wav<Grüß>");
    expect_file(write_encoded("\xEF\xBB\xBF"
                              "a.wav,Grüß",
                              "UTF-16LE", 0),
                "1 a.wav<Grüß>");
    expect_refused("a.wav,one\nb.wav,\x81\n", ":2: cut or damaged windows-1252");
    options.encoding = "windows-1255";
    expect("a.wav,\xF9\xEC\xE5\xED", "1 a.wav<שלום>");
    options.encoding = "GBK";
    expect("a.wav,\xCC\xEC\x81\x7C", "1 a.wav<天亅>");
    options.encoding = "klingon";
    expect_refused("a.wav,one", "iconv -l");
}

static void a_code_page_never_garbles_utf8(void **state)
{
    (void)state;
    options.encoding = "windows-1252";
    expect_refused("a.wav,one\nb.wav,Grüß", "valid UTF-8, which --encoding windows-1252");
    expect("a.wav,one", "1 a.wav<one>");
    expect("a.wav,\xC3\xA9\nb.wav,caf\xE9", "1 a.wav<Ã©> 2 b.wav<café>");
    /* Wherever the file is cut into pieces, one of these has a character across the cut. */
    for (int shift = 0; shift < 2; shift++) {
        AUTO(buffer_free) Buffer text = {0};
        buffer_printf(&text, "a.wav,%*s", shift, "");
        while (text.length < 200000) {
            buffer_append_string(&text, "é");
        }
        expect_refused(text.data, "valid UTF-8");
    }
    options.encoding = "GBK";
    expect_refused("a.wav,今天", "valid UTF-8, which --encoding GBK");
    options.encoding = "utf8";
    expect("a.wav,Grüß", "1 a.wav<Grüß>");
    options.encoding = "ISO-2022-JP";
    expect("a.wav,\x1B$BE7\x1B(B", "1 a.wav<天>");
}

static void lines_and_nesting_have_limits(void **state)
{
    (void)state;
    enum { MIB = 1 << 20, DEPTH = 100 };
    AUTO_FREE char *text = allocate(17, MIB);
    memset(text, ' ', 17 * MIB - 1);
    const char first[] = "a.wav,x\n";
    memcpy(text, first, sizeof first - 1);
    expect_refused(text, ":2: the line is longer than the limit of 16 MiB");
    const char row[] = "[{\"audio\": \"a\", \"text\": \"x\"}]";
    memcpy(text, row, sizeof row - 1);
    expect(text, "1 a<x>");

    char brackets[DEPTH + 1] = {0};
    memset(brackets, '[', DEPTH);
    AUTO_FREE char *nested = string_format("{\"audio\": %s", brackets);
    expect_bad_row(nested, "nesting too deep");
}

static void what_is_no_list_is_named(void **state)
{
    (void)state;
    expect_file_refused(scratch_path("absent"), "No such file");
    expect_file_refused(write_bytes("RIFF\0\0\0\0WAVE", 12), "a zero byte");
    expect_refused(" \n\n", "empty");
    expect_refused("audio,text\n", "no rows");
    expect_refused("[]", "no rows");
    expect_refused("PK\3\4", "spreadsheet");
    expect_refused("Dear reader, hello.\n", "not a list of utterances");
}

static void paths_are_tried_beside_the_list_and_then_here(void **state)
{
    (void)state;
    const char *files[] = {"both.wav", "lists/both.wav", "clips/here.wav", "lists/audio/a.wav"};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        scratch_file(files[i], "");
    }
    scratch_file("lists/list.csv", "both.wav,x\naudio\\a.wav,x\nclips/here.wav,x\n"
                                   "clips/gone.wav,x\n/absolute.wav,x\n");
    const char *expected[] = {"lists/both.wav", "lists/audio/a.wav", "clips/here.wav",
                              "lists/clips/gone.wav", "/absolute.wav"};
    assert_int_equal(chdir(scratch_path(".")), 0);
    AUTO(corpus_free) Corpus corpus = {0};
    Error error;
    assert_ok(corpus_read(&corpus, "lists/list.csv", &error), &error);
    assert_ok(corpus_read(&corpus, "lists/list.csv", &error), &error);
    assert_int_equal(corpus.utterances.count, 2 * COUNT_OF(expected));
    for (size_t i = 0; i < corpus.utterances.count; i++) {
        assert_string_equal(corpus.utterances.items[i].audio.path,
                            expected[i % COUNT_OF(expected)]);
        assert_string_equal(corpus.utterances.items[i].list, "lists/list.csv");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_without_a_header_keeps_its_first_row),
        cmocka_unit_test(headers_come_in_many_forms),
        cmocka_unit_test(values_stay_text),
        cmocka_unit_test(commas_in_the_last_column_need_no_quotes),
        cmocka_unit_test(cells_that_fit_no_column_make_a_bad_row),
        cmocka_unit_test(quotes_are_csv_where_they_can_be),
        cmocka_unit_test(stray_quotes_swallow_no_rows),
        cmocka_unit_test(a_long_table_gives_every_row),
        cmocka_unit_test(ambiguous_tables_are_refused),
        cmocka_unit_test(only_an_offset_selects_a_stretch),
        cmocka_unit_test(each_bad_line_of_a_manifest_stands_alone),
        cmocka_unit_test(an_array_has_real_line_numbers),
        cmocka_unit_test(every_unicode_encoding_reads_the_same),
        cmocka_unit_test(gzip_is_read_and_checked),
        cmocka_unit_test_teardown(a_code_page_is_named_by_the_user, forget_options),
        cmocka_unit_test_teardown(a_code_page_never_garbles_utf8, forget_options),
        cmocka_unit_test(lines_and_nesting_have_limits),
        cmocka_unit_test(what_is_no_list_is_named),
        cmocka_unit_test(paths_are_tried_beside_the_list_and_then_here),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
