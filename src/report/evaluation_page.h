/* The page of `stapes eval --report`. */
#pragma once

#include "report/scoreboard.h"

/* `other_language` is for how many rows the two models took different languages. */
void evaluation_page(Buffer *html, const Settings *settings, const Comparison *comparison,
                     const Standing *standing, size_t other_language);
