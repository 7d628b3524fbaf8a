/* Prints the timed segments of each recording.
 *
 *     cc transcribe.c $(pkg-config --cflags --libs stapes) -o transcribe
 *     ./transcribe openai/whisper-tiny interview.mp3
 */
#include <stapes.h>
#include <stdio.h>

static StapesError *print_segments(StapesModel *model, const char *path)
{
    StapesRecord *transcript;
    StapesError *error = stapes_transcribe_file(model, path, &transcript);
    for (size_t i = 0; !error && i < stapes_record_count(transcript, "segments"); i++) {
        const StapesRecord *segment = stapes_record_item(transcript, "segments", i);
        printf("%7.2f %7.2f  %s\n", stapes_record_number(segment, "start"),
               stapes_record_number(segment, "end"), stapes_record_text(segment, "text"));
    }
    stapes_record_free(transcript);
    return error;
}

int main(int count, char **arguments)
{
    if (count < 3) {
        fprintf(stderr, "usage: %s MODEL AUDIO...\n", arguments[0]);
        return 2;
    }
    StapesModel *model;
    StapesError *error = stapes_model_load(arguments[1], NULL, &model);
    for (int i = 2; !error && i < count; i++) {
        error = print_segments(model, arguments[i]);
    }
    stapes_model_free(model);
    if (error) {
        fprintf(stderr, "%s\n", stapes_error_message(error));
        stapes_error_free(error);
        return 1;
    }
    return 0;
}
