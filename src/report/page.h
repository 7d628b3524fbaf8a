/* The frame of a report: one file, which runs no script and can fetch nothing. */
#pragma once

#include "report/findings.h"

/* Up to the list of facts under the title. `kind` is ours, and the title may be the user's. */
void page_begin(Buffer *html, const char *kind, const char *title);
/* The label is ours. */
PRINTF_LIKE(3) void page_add_fact(Buffer *html, const char *label, const char *format, ...);
void page_add_corpus(Buffer *html, const char *label, size_t rows, double seconds);
/* Ends that list. The sections follow. */
void page_begin_sections(Buffer *html);
void page_add_findings(Buffer *html, const Findings *findings, Players *players);
void page_end(Buffer *html);

/* Whether the file begins as page_begin does, in this release or another. */
bool page_is_ours(const char *path);
