/* Samples that are in memory already, behind the interface of a codec. */
#include <string.h>

#include "audio/decoder.h"

typedef struct Place {
    const float *samples;
    int64_t position;
} Place;

static bool seek(Decoder *decoder, int64_t frame)
{
    ((Place *)decoder->handle)->position = frame;
    return true;
}

static bool read_samples(Decoder *decoder, float *frames, int64_t wanted, int64_t *count,
                         Error *error)
{
    (void)error;
    Place *place = decoder->handle;
    *count = MIN(wanted, decoder->frames - place->position);
    memcpy(frames, place->samples + place->position, *count * sizeof *frames);
    place->position += *count;
    return true;
}

static void close_place(Decoder *decoder)
{
    free(decoder->handle);
}

bool audio_check_rate(int rate, Error *error)
{
    return (rate >= AUDIO_LOWEST_RATE && rate <= AUDIO_HIGHEST_RATE) ||
           FAIL_USAGE(error, "a rate of %d Hz is not between %d and %d", rate, AUDIO_LOWEST_RATE,
                      AUDIO_HIGHEST_RATE);
}

bool sound_decoder_open(Decoder *decoder, const Sound *sound, Error *error)
{
    if (!audio_check_rate(sound->rate, error)) {
        return false;
    }
    if (sound->count == 0 || sound->count > (uint64_t)AUDIO_MOST_HOURS * 3600 * sound->rate) {
        return FAIL_USAGE(error, "it has %zu samples, and must have from one to %d hours' worth",
                          sound->count, AUDIO_MOST_HOURS);
    }
    Place *place = allocate(1, sizeof *place);
    place->samples = sound->samples;
    *decoder = (Decoder){.handle = place,
                         .rate = sound->rate,
                         .channels = 1,
                         .frames = (int64_t)sound->count,
                         .scanned = true,
                         .seek = seek,
                         .read = read_samples,
                         .close = close_place};
    return true;
}
