#include <unistd.h>

#include "base/files.h"
#include "base/path.h"
#include "rig.h"

static void texts_are_normalised_and_pooled(void **state)
{
    (void)state;
    const char *said[] = {"The cat sat.", "on the mat"};
    const char *heard[] = {"the cat", "on a big mat"};
    StapesRecord *score;
    assert_succeeds(stapes_score_texts(said, heard, 2, NULL, &score));
    assert_near(stapes_record_number(score, "wer"), 3.0 / 6, 1e-12);
    assert_near(stapes_record_number(score, "substitutions"), 1, 0);
    assert_near(stapes_record_number(score, "deletions"), 1, 0);
    assert_near(stapes_record_number(score, "insertions"), 1, 0);
    assert_string_equal(stapes_record_text(score, "normalizer"), "basic");
    stapes_record_free(score);

    StapesSettings *settings = SETTINGS("normalizer", "none");
    assert_succeeds(stapes_score_texts(said, heard, 2, settings, &score));
    assert_near(stapes_record_number(score, "wer"), 4.0 / 6, 1e-12);
    stapes_record_free(score);
    stapes_settings_add(settings, "language", "fr");
    assert_misuse(stapes_score_texts(said, heard, 2, settings, &score), "only normalizer");
    stapes_settings_free(settings);
}

static void bad_texts_are_named(void **state)
{
    (void)state;
    const char *good[] = {"a", "b"};
    StapesRecord *score;
    assert_failure(stapes_score_texts(good, (const char *[]){"a", "\xff"}, 2, NULL, &score),
                   "hypothesis 1 is not UTF-8");
    assert_misuse(stapes_score_texts((const char *[]){NULL}, good, 1, NULL, &score),
                  "reference 0 is NULL");
    assert_misuse(stapes_score_texts(good, good, 0, NULL, &score), "no texts");
    assert_null(score);
}

static void a_corpus_scores_as_nemos_transcripts_do(void **state)
{
    (void)state;
    const char *said[] = {"the cat sat on the mat", "no", "it is in the tin"};
    char *heard[3];
    for (size_t i = 0; i < 3; i++) {
        heard[i] = nemos_text("hybrid", "ctc", i);
    }
    StapesRecord *expected;
    assert_succeeds(stapes_score_texts(said, (const char **)heard, 3, NULL, &expected));
    StapesModel *model = load(NEMO "hybrid.nemo", SETTINGS("decoder", "ctc"));
    for (int again = 0; again < 2; again++) {
        StapesRecord *score;
        assert_succeeds(stapes_score(model, NEMO "clips.json", NULL, &score));
        assert_string_equal(stapes_record_json(score), stapes_record_json(expected));
        stapes_record_free(score);
    }
    stapes_model_free(model);
    stapes_record_free(expected);
    for (size_t i = 0; i < 3; i++) {
        free(heard[i]);
    }
}

static void a_score_covers_every_row_or_fails(void **state)
{
    (void)state;
    StapesModel *model = load(NEMO "citrinet.nemo", NULL);
    const char *list = scratch_file("list.csv", "audio,text\ntones.flac,the cat\n");
    StapesRecord *score;
    assert_failure(stapes_score(model, list, NULL, &score), "list.csv");
    StapesSettings *settings = SETTINGS("audio-root", NEMO);
    assert_succeeds(stapes_score(model, list, settings, &score));
    assert_near(stapes_record_number(score, "words"), 2, 0);
    stapes_record_free(score);
    stapes_settings_add(settings, "beam-size", "4");
    assert_misuse(stapes_score(model, list, settings, &score), "no setting \"beam-size\"");
    stapes_settings_free(settings);
    stapes_model_free(model);
}

static void a_model_keeps_its_spellings_when_the_caller_changes_directory(void **state)
{
    (void)state;
    const char *list = scratch_file("colour.csv", "audio,text\n" TONES ",colour\n");
    scratch_file("normalizer.json", "{\"colour\": \"color\"}");
    const char *names[] = {"am.mvn", "config.yaml", "configuration.json", "model.pt",
                           "pieces.bpe.model"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = path_join(FIXTURES "/funasr/sensevoice", names[i]);
        Error error;
        assert_ok(file_copy(path, scratch_path(names[i]), &error), &error);
    }
    assert_int_equal(chdir(scratch_path("")), 0);
    StapesModel *model = load(".", NULL);
    assert_int_equal(chdir("/"), 0);
    StapesSettings *settings = SETTINGS("normalizer", "english");
    StapesRecord *score;
    assert_succeeds(stapes_score(model, list, settings, &score));
    assert_near(stapes_record_number(score, "characters"), 5, 0);
    stapes_record_free(score);
    stapes_settings_free(settings);
    stapes_model_free(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(texts_are_normalised_and_pooled),
        cmocka_unit_test(bad_texts_are_named),
        cmocka_unit_test(a_corpus_scores_as_nemos_transcripts_do),
        cmocka_unit_test(a_score_covers_every_row_or_fails),
        cmocka_unit_test(a_model_keeps_its_spellings_when_the_caller_changes_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
