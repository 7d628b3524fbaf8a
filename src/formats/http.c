#include "formats/http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/environment.h"

enum { MAX_REDIRECTS = 10, MAX_HEADERS = 2000 };
enum { MAX_TRIES = 4, FIRST_WAIT_MILLISECONDS = 250, LONGEST_WAIT_SECONDS = 20 };

struct Http {
    CURL *curl;
    char problem[CURL_ERROR_SIZE];
};

/* One request and its answer, without redirects. */
typedef struct Exchange {
    CURL *curl;
    const HttpRequest *request;
    HttpResponse *response;
    double last_heard;
    bool refused; /* by `take`, which has filled the error */
    Error *error;
} Exchange;

static void read_status(const Exchange *exchange)
{
    curl_off_t length = -1;
    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &exchange->response->status);
    curl_easy_getinfo(exchange->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    exchange->response->length = length;
}

static size_t on_header(char *bytes, size_t size, size_t count, void *context)
{
    Exchange *exchange = context;
    exchange->last_heard = clock_seconds();
    AUTO_FREE char *line = string_slice(bytes, size * count);
    strings_add(&exchange->response->headers, string_trim(line));
    return exchange->response->headers.count < MAX_HEADERS ? size * count : 0;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    Exchange *exchange = context;
    const HttpRequest *request = exchange->request;
    read_status(exchange);
    if (exchange->response->status / 100 == 2) {
        exchange->refused = !request->take(request->context, exchange->response, bytes,
                                           size * count, exchange->error);
    }
    exchange->last_heard = clock_seconds();
    return exchange->refused ? 0 : size * count;
}

/* libcurl's own low-speed limit averages over several seconds, so it notices silence late. */
static int on_tick(void *context, curl_off_t down_total, curl_off_t down, curl_off_t up_total,
                   curl_off_t up)
{
    (void)down_total;
    (void)down;
    (void)up_total;
    (void)up;
    const Exchange *exchange = context;
    return clock_seconds() - exchange->last_heard > exchange->request->stall_seconds;
}

static void set_from_variable(CURL *curl, CURLoption option, const char *variable)
{
    const char *value = environment_value(variable, NULL);
    if (value) {
        curl_easy_setopt(curl, option, value);
    }
}

Http *http_open(Error *error)
{
    CURL *curl = curl_easy_init();
    if (!curl) {
        error_set(error, "libcurl did not start");
        return NULL;
    }
    Http *http = allocate(1, sizeof *http);
    http->curl = curl;
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, http->problem);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "stapes/" STAPES_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Otherwise a time-out still waits for a name server that does not answer. */
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
#endif
    set_from_variable(curl, CURLOPT_CAINFO, "REQUESTS_CA_BUNDLE");
    set_from_variable(curl, CURLOPT_CAINFO, "CURL_CA_BUNDLE");
    set_from_variable(curl, CURLOPT_CAINFO, "SSL_CERT_FILE");
    set_from_variable(curl, CURLOPT_CAPATH, "SSL_CERT_DIR");
    return http;
}

void http_close(Http *http)
{
    if (http) {
        curl_easy_cleanup(http->curl);
        free(http);
    }
}

void http_response_free(HttpResponse *response)
{
    strings_free(&response->headers);
    *response = (HttpResponse){0};
}

const char *http_header(const HttpResponse *response, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = response->headers.count; i > 0; i--) {
        const char *line = response->headers.items[i - 1];
        if (strncasecmp(line, name, length) == 0 && line[length] == ':') {
            return line + length + 1 + strspn(line + length + 1, " \t");
        }
    }
    return NULL;
}

static bool explain(const Http *http, const Exchange *exchange, CURLcode code, Error *error)
{
    HttpResponse *response = exchange->response;
    if (exchange->refused) {
        return false;
    }
    if (code == CURLE_HTTP_RETURNED_ERROR) {
        response->transient =
            response->status >= 500 || response->status == 408 || response->status == 429;
        return FAIL(error, "the server answered with status %ld", response->status);
    }
    response->transient = code != CURLE_PEER_FAILED_VERIFICATION &&
                          code != CURLE_SSL_CACERT_BADFILE && code != CURLE_URL_MALFORMAT;
    if (code == CURLE_ABORTED_BY_CALLBACK) {
        return FAIL(error, "no answer for %g s", exchange->request->stall_seconds);
    }
    return FAIL(error, "%s", http->problem[0] ? http->problem : curl_easy_strerror(code));
}

static bool exchange_once(Http *http, const HttpRequest *request, const char *url,
                          const char *token, HttpResponse *response, Error *error)
{
    CURL *curl = http->curl;
    Exchange exchange = {curl, request, response, clock_seconds(), false, error};
    AUTO_FREE char *range = string_format("%" PRId64 "-", request->first_byte);
    AUTO_FREE char *bearer = token ? string_format("Authorization: Bearer %s", token) : NULL;
    struct curl_slist *headers = bearer ? curl_slist_append(NULL, bearer) : NULL;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, request->take ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_RANGE, request->first_byte > 0 ? range : NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &exchange);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
    curl_slist_free_all(headers);
    read_status(&exchange);
    return code == CURLE_OK || explain(http, &exchange, code, error);
}

static bool same_origin(const char *url, const char *other)
{
    size_t host = strcspn(url, ":") + strlen("://");
    return strncasecmp(url, other, host + strcspn(url + host, "/") + 1) == 0;
}

bool http_send(Http *http, const HttpRequest *request, HttpResponse *response, Error *error)
{
    http_response_free(response);
    AUTO_FREE char *url = string_copy(request->url);
    const char *token = request->token;
    bool secure = false;
    for (int redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        if (!string_starts_with(url, "https://") &&
            (secure || !string_starts_with(url, "http://"))) {
            return FAIL(error, "%s does not start with https://%s",
                        redirects ? "a redirect" : "the address", secure ? "" : " or http://");
        }
        secure = string_starts_with(url, "https://");
        token = same_origin(request->url, url) ? token : NULL;
        if (!exchange_once(http, request, url, token, response, error)) {
            return false;
        }
        if (response->status / 100 == 2 ||
            (request->stop_at && http_header(response, request->stop_at))) {
            return true;
        }
        const char *next = NULL;
        curl_easy_getinfo(http->curl, CURLINFO_REDIRECT_URL, &next);
        if (!next) {
            return FAIL(error, "the server answered with status %ld", response->status);
        }
        free(url);
        url = string_copy(next);
    }
    return FAIL(error, "more than %d redirects", MAX_REDIRECTS);
}

bool http_should_retry(const HttpResponse *response, int *failures)
{
    if (!response->transient || ++*failures >= MAX_TRIES) {
        return false;
    }
    int64_t milliseconds = FIRST_WAIT_MILLISECONDS << (*failures - 1);
    const char *asked = http_header(response, "retry-after");
    int64_t seconds;
    if (asked && parse_integer(asked, &seconds) && seconds >= 0) {
        milliseconds = 1000 * MIN(seconds, LONGEST_WAIT_SECONDS);
    }
    poll(NULL, 0, (int)milliseconds);
    return true;
}

char *http_escape_path(const char *path)
{
    Buffer escaped = {0};
    while (*path) {
        size_t length = *path == '/' ? 1 : strcspn(path, "/");
        char *part = curl_easy_escape(NULL, path, (int)length);
        buffer_append_string(&escaped, *path == '/' ? "/" : part);
        curl_free(part);
        path += length;
    }
    return buffer_take(&escaped);
}
