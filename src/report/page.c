#include "report/page.h"

#include <stdio.h>
#include <string.h>

#include "base/counted.h"
#include "base/path.h"
#include "base/variadic.h"
#include "report/html.h"

#define OPENING                                                                    \
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n<meta name=generator " \
    "content=\"Stapes "

static const unsigned char STYLE[] = {
#include <style.inc>
};

void page_begin(Buffer *html, const char *kind, const char *title)
{
    buffer_append_string(html, OPENING STAPES_VERSION
                         "\">\n<meta http-equiv=Content-Security-Policy content=\"default-src "
                         "'none'; style-src 'unsafe-inline'; media-src data:; base-uri 'none'; "
                         "form-action 'none'\">\n"
                         "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
                         "<title>");
    html_text(html, title);
    buffer_printf(html, " · %s</title>\n<style>\n", kind);
    buffer_append(html, STYLE, sizeof STYLE);
    buffer_printf(html, "</style>\n<body><header><p class=kind>%s</p><h1>", kind);
    html_isolated(html, title);
    buffer_append_string(html, "</h1><dl>\n");
}

void page_add_fact(Buffer *html, const char *label, const char *format, ...)
{
    char text[4096];
    FORMAT_VARIADIC(text, sizeof text, format);
    buffer_printf(html, "<div><dt>%s</dt><dd>", label);
    html_isolated(html, text);
    buffer_append_string(html, "</dd></div>\n");
}

void page_add_corpus(Buffer *html, const char *label, size_t rows, double seconds)
{
    double amount = seconds < 60 ? seconds : seconds < 3600 ? seconds / 60 : seconds / 3600;
    page_add_fact(html, label, "%s, %.1f %s", counted(rows, "utterance").text, amount,
                  seconds < 60     ? "s"
                  : seconds < 3600 ? "min"
                                   : "h");
}

void page_begin_sections(Buffer *html)
{
    buffer_append_string(html, "</dl></header>\n<main>\n");
}

void page_add_findings(Buffer *html, const Findings *findings, Players *players)
{
    findings_write_worst(html, findings, players);
    findings_write_confusions(html, findings);
    findings_write_breakdown(html, findings);
}

void page_end(Buffer *html)
{
    buffer_append_string(html, "</main>\n<footer>Written by Stapes " STAPES_VERSION
                               "</footer>\n</body>\n</html>\n");
}

bool page_is_ours(const char *path)
{
    FILE *file = path_is_regular_file(path) ? fopen(path, "re") : NULL;
    if (!file) {
        return false;
    }
    char start[sizeof OPENING - 1];
    bool ours = fread(start, sizeof start, 1, file) == 1 && !memcmp(start, OPENING, sizeof start);
    fclose(file);
    return ours;
}
