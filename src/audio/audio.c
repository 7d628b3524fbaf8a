#include "audio/audio.h"

#include <math.h>
#include <string.h>

#include "audio/containers.h"
#include "audio/decoder.h"
#include "audio/mixer.h"
#include "audio/resampler.h"
#include "base/strings.h"

struct AudioReader {
    char *name;
    AudioFile file;
    Decoder decoder;
    int64_t first; /* the clip, in the file's frames */
    int64_t end;   /* INT64_MAX until the end of a file of unknown length is met */
    int64_t position;
    float *block;
    Mixer mixer;
    bool keeps_channels; /* so nothing is mixed */
    Resampler *resampler;
    Samples ready; /* resampled, and from `handed` on not yet given to the caller */
    size_t handed;
    bool finished;
};

void samples_append(Samples *samples, const float *more, size_t count)
{
    if (count) {
        array_reserve(samples, samples->count + count);
        memcpy(samples->items + samples->count, more, count * sizeof *more);
        samples->count += count;
    }
}

void samples_drop(Samples *samples, size_t count)
{
    if (count) {
        samples->count -= count;
        memmove(samples->items, samples->items + count, samples->count * sizeof *samples->items);
    }
}

void samples_free(Samples *samples)
{
    free(samples->items);
    *samples = (Samples){0};
}

char *audio_name(const AudioClip *clip)
{
    return clip->member.name ? string_format("%s:%s", clip->path, clip->member.name)
                             : string_copy(clip->path);
}

void audio_blame(const AudioClip *clip, Error *error)
{
    AUTO_FREE char *name = audio_name(clip);
    error_prefix(error, "%s", name);
}

static double seconds_of(const AudioReader *reader, int64_t frames)
{
    return (double)frames / reader->decoder.rate;
}

/* Rounds down, as librosa and NeMo do. */
static int64_t frames_of(const AudioReader *reader, double seconds)
{
    return (int64_t)fmin(seconds * reader->decoder.rate, 1e18);
}

static bool fail_cut(const AudioReader *reader, Error *error)
{
    return FAIL(error,
                CUT_SHORT " or damaged: it does not hold the %.2f s that its header declares",
                seconds_of(reader, reader->decoder.frames));
}

bool audio_check_limits(int rate, int channels, int64_t frames, Error *error)
{
    if (rate < AUDIO_LOWEST_RATE || rate > AUDIO_HIGHEST_RATE) {
        return FAIL(error, "the header gives a rate of %d Hz; the limits are %d and %d", rate,
                    AUDIO_LOWEST_RATE, AUDIO_HIGHEST_RATE);
    }
    if (channels < 1 || channels > AUDIO_MOST_CHANNELS) {
        return FAIL(error, "the header gives %d channels; the limit is %d", channels,
                    AUDIO_MOST_CHANNELS);
    }
    if (frames > (int64_t)AUDIO_MOST_HOURS * 3600 * rate) {
        return FAIL(error, "the audio is longer than the limit of %d hours, or its header is false",
                    AUDIO_MOST_HOURS);
    }
    return true;
}

static bool open_file(AudioReader *reader, const AudioClip *clip, bool needs_length, Error *error)
{
    Decoder *decoder = &reader->decoder;
    AudioFile *file = &reader->file;
    if (!audio_file_open(file, clip, error)) {
        return false;
    }
    return file->demuxer ? ffmpeg_decoder_open(decoder, file, needs_length, error)
           : file->mpeg  ? mp3_decoder_open(decoder, file, error)
                         : sndfile_decoder_open(decoder, file, needs_length, error);
}

static bool open_decoder(AudioReader *reader, const AudioClip *clip, bool needs_length,
                         Error *error)
{
    Decoder *decoder = &reader->decoder;
    if (clip->sound) {
        sound_decoder_open(decoder, clip->sound);
    } else if (!open_file(reader, clip, needs_length, error)) {
        return false;
    }
    if (!audio_check_limits(decoder->rate, decoder->channels, decoder->frames, error)) {
        return false;
    }
    reader->block = allocate(BLOCK_FRAMES, decoder->channels * sizeof(float));
    return true;
}

/* Decodes the next block, stopping at frame `end`. */
static bool decode_block(AudioReader *reader, int64_t end, int64_t *count, Error *error)
{
    Decoder *decoder = &reader->decoder;
    int64_t wanted = MIN(end - reader->position, BLOCK_FRAMES);
    if (!decoder->read(decoder, reader->block, wanted, count, error)) {
        return false;
    }
    reader->position += *count;
    if (*count > 0) {
        return audio_check_limits(decoder->rate, decoder->channels, reader->position, error);
    }
    if (decoder->frames != FRAMES_UNKNOWN) {
        return fail_cut(reader, error);
    }
    reader->end = reader->position;
    return reader->end > 0 || FAIL(error, NO_SAMPLES);
}

static bool decode_until(AudioReader *reader, int64_t end, Error *error)
{
    for (int64_t count = 1; count > 0 && reader->position < end;) {
        if (!decode_block(reader, end, &count, error)) {
            return false;
        }
    }
    return true;
}

/* Only forwards. */
static bool go_to(AudioReader *reader, int64_t frame, Error *error)
{
    Decoder *decoder = &reader->decoder;
    /* A seek into the last page of Ogg Vorbis lands late by the padding that ends the stream. */
    int64_t target = MIN(frame, MAX(decoder->frames - 1, 0) - reader->file.last_page_frames);
    if (decoder->seek && target > reader->position) {
        if (!decoder->seek(decoder, target)) {
            return fail_cut(reader, error);
        }
        reader->position = target;
    }
    return decode_until(reader, frame, error);
}

static bool select_stretch(AudioReader *reader, const AudioClip *clip, Error *error)
{
    int64_t frames = reader->decoder.frames;
    double length = seconds_of(reader, frames);
    if (frames == 0) {
        return FAIL(error, NO_SAMPLES);
    }
    if (!(clip->offset >= 0 && clip->duration >= 0)) {
        return FAIL(error, "an offset or a duration cannot be negative");
    }
    reader->first = frames_of(reader, clip->offset);
    if (reader->first >= frames) {
        return FAIL(error, "the offset %g s is past the end of the audio, at %.2f s", clip->offset,
                    length);
    }
    if (clip->offset + clip->duration > length + AUDIO_OVERSHOOT_SECONDS) {
        return FAIL(error, "the stretch from %g to %g s runs past the end of the audio, at %.2f s",
                    clip->offset, clip->offset + clip->duration, length);
    }
    int64_t wanted = clip->duration > 0 ? MAX(frames_of(reader, clip->duration), 1) : frames;
    reader->end = reader->first + MIN(wanted, frames - reader->first);
    return true;
}

/* A whole file can be read without first learning its length, which may take a pass of its own. */
static bool open_clip(AudioReader *reader, const AudioClip *clip, bool measuring, Error *error)
{
    bool whole = clip->offset == 0 && clip->duration == 0;
    reader->name = audio_name(clip);
    reader->end = INT64_MAX;
    return open_decoder(reader, clip, measuring || !whole, error) &&
           mixer_start(&reader->mixer, clip, reader->decoder.channels, error) &&
           (reader->decoder.frames == FRAMES_UNKNOWN || select_stretch(reader, clip, error));
}

bool audio_outline(const AudioClip *clip, AudioFacts *facts, Error *error)
{
    AudioReader *reader = allocate(1, sizeof *reader);
    /* A header is trusted once the clip's last frame is found. */
    bool ok = open_clip(reader, clip, true, error) &&
              (reader->decoder.scanned ||
               (go_to(reader, reader->end - 1, error) && decode_until(reader, reader->end, error)));
    if (ok) {
        *facts = (AudioFacts){seconds_of(reader, reader->end - reader->first), reader->decoder.rate,
                              reader->decoder.channels};
    } else {
        audio_blame(clip, error);
    }
    audio_close(reader);
    return ok;
}

bool audio_measure(const AudioClip *clip, double *seconds, Error *error)
{
    AudioFacts facts;
    if (!audio_outline(clip, &facts, error)) {
        return false;
    }
    *seconds = facts.seconds;
    return true;
}

/* Leaves the clip's next `*count` frames in the block, at the file's rate. */
static bool hear_block(AudioReader *reader, int64_t *count, Error *error)
{
    if (!decode_block(reader, reader->end, count, error)) {
        return false;
    }
    int channels = reader->keeps_channels ? reader->decoder.channels : 1;
    if (!reader->keeps_channels) {
        mixer_mix(&reader->mixer, reader->block, *count);
    }
    for (int64_t i = 0; i < *count * channels; i++) {
        if (!isfinite(reader->block[i])) {
            return FAIL(error, "the sample at %.3f s is not a finite number",
                        seconds_of(reader, reader->position - *count + i / channels));
        }
    }
    return true;
}

static void note_samples(AudioFacts *facts, const float *samples, int64_t count)
{
    uint64_t hash = facts->fingerprint;
    uint32_t any_bits = 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &(float){samples[i] + 0.0f}, sizeof bits); /* the sum turns -0 into 0 */
        any_bits |= bits;
        hash = ((hash << 29 | hash >> 35) ^ bits) * 0x9E3779B97F4A7C15u + 1;
    }
    facts->fingerprint = hash;
    facts->silent &= any_bits == 0;
}

static bool inspect_clip(AudioReader *reader, AudioFacts *facts, Error *error)
{
    *facts = (AudioFacts){.rate = reader->decoder.rate,
                          .channels = reader->decoder.channels,
                          .silent = true,
                          .fingerprint = reader->decoder.rate};
    while (reader->position < reader->end) {
        int64_t count = 0;
        if (!hear_block(reader, &count, error)) {
            return false;
        }
        note_samples(facts, reader->block, count);
    }
    facts->seconds = seconds_of(reader, reader->end - reader->first);
    facts->cancels = mixer_cancels(&reader->mixer);
    return true;
}

bool audio_inspect(const AudioClip *clip, AudioFacts *facts, Error *error)
{
    AudioReader *reader = allocate(1, sizeof *reader);
    bool ok = open_clip(reader, clip, false, error) && go_to(reader, reader->first, error) &&
              inspect_clip(reader, facts, error);
    if (!ok) {
        audio_blame(clip, error);
    }
    audio_close(reader);
    return ok;
}

AudioReader *audio_open(const AudioClip *clip, int rate, Error *error)
{
    AudioReader *reader = allocate(1, sizeof *reader);
    if (open_clip(reader, clip, false, error) && go_to(reader, reader->first, error)) {
        reader->resampler = resampler_new(reader->decoder.rate, rate, error);
    }
    if (!reader->resampler) {
        audio_blame(clip, error);
        audio_close(reader);
        return NULL;
    }
    return reader;
}

void audio_close(AudioReader *reader)
{
    if (reader) {
        if (reader->decoder.close) {
            reader->decoder.close(&reader->decoder);
        }
        audio_file_close(&reader->file);
        resampler_free(reader->resampler);
        samples_free(&reader->ready);
        free(reader->block);
        free(reader->name);
        free(reader);
    }
}

/* Blocks have a fixed size, so that the samples do not depend on how the caller reads. */
static bool refill(AudioReader *reader, Error *error)
{
    reader->ready.count = 0;
    reader->handed = 0;
    if (reader->position >= reader->end) {
        reader->finished = true;
        return resampler_finish(reader->resampler, &reader->ready, error);
    }
    int64_t count = 0;
    if (!hear_block(reader, &count, error)) {
        return false;
    }
    if (reader->position >= reader->end) {
        mixer_warn(&reader->mixer, reader->name);
    }
    return resampler_push(reader->resampler, reader->block, count, &reader->ready, error);
}

bool audio_read(AudioReader *reader, size_t count, Samples *samples, Error *error)
{
    while (count > 0) {
        size_t taken = MIN(count, reader->ready.count - reader->handed);
        if (taken > 0) {
            samples_append(samples, reader->ready.items + reader->handed, taken);
            reader->handed += taken;
            count -= taken;
        } else if (reader->finished) {
            break;
        } else if (!refill(reader, error)) {
            return FAIL_WITHIN(error, "%s", reader->name);
        }
    }
    return true;
}

bool audio_load(const AudioClip *clip, int rate, Samples *samples, Error *error)
{
    AudioReader *reader = audio_open(clip, rate, error);
    bool ok = reader && audio_read(reader, SIZE_MAX, samples, error);
    audio_close(reader);
    return ok;
}

void tracks_free(Tracks *tracks)
{
    samples_free(&tracks->samples);
    *tracks = (Tracks){0};
}

static bool read_channels(AudioReader *reader, size_t most, Tracks *tracks, Error *error)
{
    tracks->channels = reader->keeps_channels ? reader->decoder.channels : 1;
    tracks->rate = reader->decoder.rate;
    while (reader->position < reader->end && tracks->samples.count <= most) {
        int64_t count = 0;
        if (!hear_block(reader, &count, error)) {
            return false;
        }
        samples_append(&tracks->samples, reader->block, count * tracks->channels);
    }
    return true;
}

/* One channel at a time, so that each has the samples that it would have alone. */
static bool resample_channels(Tracks *tracks, int rate, Error *error)
{
    size_t channels = tracks->channels;
    size_t frames = tracks->samples.count / channels;
    AUTO(samples_free) Samples all = {0};
    for (size_t channel = 0; channel < channels; channel++) {
        AUTO(samples_free) Samples alone = {0};
        array_reserve(&alone, frames);
        for (size_t i = 0; i < frames; i++) {
            alone.items[alone.count++] = tracks->samples.items[i * channels + channel];
        }
        if (!samples_resample(&alone, tracks->rate, rate, error)) {
            return false;
        }
        array_reserve(&all, alone.count * channels);
        all.count = alone.count * channels;
        for (size_t i = 0; i < alone.count; i++) {
            all.items[i * channels + channel] = alone.items[i];
        }
    }
    samples_free(&tracks->samples);
    tracks->samples = all;
    tracks->rate = rate;
    all = (Samples){0};
    return true;
}

bool audio_load_channels(const AudioClip *clip, int rate, size_t most, Tracks *tracks, Error *error)
{
    AudioReader *reader = allocate(1, sizeof *reader);
    reader->keeps_channels = !clip->one_channel && !clip->averaged;
    bool ok = open_clip(reader, clip, false, error) && go_to(reader, reader->first, error) &&
              read_channels(reader, most, tracks, error) &&
              (!rate || rate == tracks->rate || resample_channels(tracks, rate, error));
    if (!ok) {
        audio_blame(clip, error);
    }
    audio_close(reader);
    return ok;
}
