#include "report/line.h"

#include <math.h>

bool line_read(FILE *file, json_object **line)
{
    AUTO_FREE char *text = NULL;
    size_t capacity = 0;
    ssize_t length = getline(&text, &capacity, file);
    bool whole = length > 0 && text[length - 1] == '\n';
    Error unreadable;
    json_object_put(*line);
    *line = whole ? json_parse(text, length, &unreadable) : NULL;
    return whole;
}

bool line_is(json_object *line, const char *event)
{
    return string_equal(line_text(line, "event"), event);
}

int64_t line_step(json_object *line)
{
    return json_object_get_int64(json_member(line, "step"));
}

const char *line_text(json_object *line, const char *key)
{
    return json_object_get_string(json_member(line, key));
}

double line_figure(json_object *line, const char *key)
{
    json_object *figure = json_member(line, key);
    return figure ? json_object_get_double(figure) : NAN;
}
