/* Samples that are in memory already, behind the interface of a codec. */
#include <math.h>
#include <string.h>

#include "audio/decoder.h"

/* 24 dB past full scale, which no mix or filter reaches, and nearly all 16-bit speech does. */
static const float LOUDEST = 16;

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

bool sound_check(const Sound *sound, Error *error)
{
    if (sound->rate < AUDIO_LOWEST_RATE || sound->rate > AUDIO_HIGHEST_RATE) {
        return FAIL_USAGE(error, "a rate of %d Hz is not between %d and %d", sound->rate,
                          AUDIO_LOWEST_RATE, AUDIO_HIGHEST_RATE);
    }
    if (sound->count > (uint64_t)AUDIO_MOST_HOURS * 3600 * sound->rate) {
        return FAIL_USAGE(error, "%zu samples are more than %d hours", sound->count,
                          AUDIO_MOST_HOURS);
    }
    for (size_t i = 0; i < sound->count; i++) {
        if (!(fabsf(sound->samples[i]) <= LOUDEST)) {
            return FAIL_USAGE(
                error, "sample %zu is %g, but full scale is 1; divide 16-bit values by 32768", i,
                sound->samples[i]);
        }
    }
    return true;
}

void sound_decoder_open(Decoder *decoder, const Sound *sound)
{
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
}
