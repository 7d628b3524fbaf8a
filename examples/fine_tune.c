/* Fine-tunes a model until its validation WER is low enough, or the run ends.
 *
 *     cc fine_tune.c $(pkg-config --cflags --libs stapes) -o fine_tune
 *     ./fine_tune 0.15 base openai/whisper-tiny train train.csv val dev.csv exp run
 */
#include <locale.h>
#include <stapes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void show_notice(void *context, const char *line)
{
    fprintf(context, "%s\n", line);
}

static bool watch(void *context, const StapesRecord *line)
{
    if (strcmp(stapes_record_text(line, "event"), "val") != 0) {
        return true;
    }
    double wer = stapes_record_number(line, "wer");
    printf("step %.0f of %.0f: WER %.1f%%\n", stapes_record_number(line, "step"),
           stapes_record_number(line, "steps"), 100 * wer);
    return wer > *(const double *)context;
}

int main(int count, char **arguments)
{
    if (count < 2 || count % 2 != 0) {
        fprintf(stderr, "usage: %s WER [OPTION VALUE]...\n", arguments[0]);
        return 2;
    }
    double goal = strtod(arguments[1], NULL);
    setlocale(LC_ALL, "");

    StapesSettings *settings = stapes_settings_new();
    stapes_settings_on_notice(settings, show_notice, stderr);
    for (int i = 2; i < count; i += 2) {
        stapes_settings_add(settings, arguments[i], arguments[i + 1]);
    }
    StapesRecord *summary;
    StapesError *error = stapes_train(settings, watch, &goal, &summary);
    stapes_settings_free(settings);
    if (error) {
        fprintf(stderr, "%s\n", stapes_error_message(error));
        stapes_error_free(error);
        return 1;
    }
    printf("%s\n", stapes_record_json(summary));
    stapes_record_free(summary);
    return 0;
}
