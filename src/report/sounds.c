#include "report/sounds.h"

#include "audio/encode.h"
#include "data/stored.h"
#include "report/html.h"

enum { RATE = 16000, MOST_SECONDS = 30 };

/* Up to here a WAV is small, and MP3's padding would be a large part of the clip. */
enum { MOST_PLAIN_SAMPLES = RATE };

static void append_base64(Buffer *text, const Buffer *bytes)
{
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < bytes->length; at += 3) {
        size_t count = MIN(bytes->length - at, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++) {
            bits |= (uint32_t)(uint8_t)bytes->data[at + i] << (16 - 8 * i);
        }
        char group[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i <= count; i++) {
            group[i] = DIGITS[bits >> (18 - 6 * i) & 63];
        }
        buffer_append(text, group, sizeof group);
    }
}

static bool write_player(Buffer *html, const AudioClip *clip, Error *error)
{
    const size_t most = (size_t)MOST_SECONDS * RATE;
    AUTO(samples_free) Samples samples = {0};
    AudioReader *reader = audio_open(clip, RATE, error);
    bool ok = reader && audio_read(reader, most + 1, &samples, error);
    audio_close(reader);
    bool cut = samples.count > most;
    samples.count = MIN(samples.count, most);
    AUTO(buffer_free) Buffer file = {0};
    bool compressed = ok && samples.count > MOST_PLAIN_SAMPLES &&
                      audio_encode(&samples, RATE, AUDIO_AS_MP3, &file, error);
    if (!ok || (!compressed && !audio_encode(&samples, RATE, AUDIO_AS_WAV, &file, error))) {
        return false;
    }
    if (cut) {
        buffer_printf(html, "<span>The first %d s</span>", MOST_SECONDS);
    }
    buffer_printf(html, "<audio controls preload=metadata src=\"data:audio/%s;base64,",
                  compressed ? "mpeg" : "wav");
    append_base64(html, &file);
    buffer_append_string(html, "\"></audio>");
    return true;
}

static char *player_for(const Utterance *row)
{
    Buffer html = {0};
    Error error;
    if (!row_has_clip(row)) {
        buffer_printf(&html, "<span>No sound: the row %s</span>",
                      row_has_features(row) ? "has only features" : "lies in an archive");
    } else if (!write_player(&html, &row->audio, &error)) {
        buffer_append_string(&html, "<span>No sound: ");
        html_isolated(&html, error.message);
        buffer_append_string(&html, "</span>");
    }
    return buffer_take(&html);
}

void players_write(Buffer *html, Players *players, const Utterance *row)
{
    size_t i = 0;
    while (i < players->count && players->items[i].row != row) {
        i++;
    }
    if (i == players->count) {
        array_push(players, (Player){row, player_for(row)});
    }
    players->items[i].used = true;
    buffer_append_string(html, players->items[i].html);
}

void players_sweep(Players *players)
{
    size_t kept = 0;
    for (size_t i = 0; i < players->count; i++) {
        Player player = players->items[i];
        if (player.used) {
            players->items[kept++] = (Player){player.row, player.html};
        } else {
            free(player.html);
        }
    }
    players->count = kept;
}

void players_free(Players *players)
{
    for (size_t i = 0; i < players->count; i++) {
        free(players->items[i].html);
    }
    free(players->items);
}
