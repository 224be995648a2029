#include "http.h"

#include "../../common/environment.h"
#include "paths.h"

#include <ctype.h>
#include <curl/curl.h>
#include <sprig/sprig.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_REDIRECTS = 10, DEFAULT_TIMEOUT_SECONDS = 30, TOKEN_MAX = 1024 };

typedef struct transfer {
    http_request *request;
    CURL *curl;
    bool started;
    size_t ignored_bytes;
    sprig_status status; /* From on_data. */
    sprig_error *err;
} transfer;

static const char *endpoint(void)
{
    const char *chosen = environment("HF_ENDPOINT");
    return chosen ? chosen : "https://huggingface.co";
}

sprig_status http_hub_url(char *url, const char *before, const char *repository, const char *after, const char *file,
                          sprig_error *err)
{
    const char *base = endpoint();
    size_t base_length = strlen(base);
    while (base_length && base[base_length - 1] == '/')
        base_length--;
    size_t length =
        (size_t)snprintf(url, HTTP_URL_MAX, "%.*s/%s%s%s", (int)base_length, base, before, repository, after);
    for (const unsigned char *c = (const unsigned char *)file; *c && length < HTTP_URL_MAX; c++) {
        bool plain = *c < 128 && (isalnum(*c) || strchr("/-._~", *c));
        length += (size_t)snprintf(url + length, HTTP_URL_MAX - length, plain ? "%c" : "%%%02X", *c);
    }
    return length < HTTP_URL_MAX ? SPRIG_OK : sprig_fail(err, SPRIG_INVALID, "HF_ENDPOINT is too long");
}

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

/* Scheme, host and port are compared as written, so another spelling of the hub merely goes without the token. */
static bool is_hub_origin(const char *url)
{
    const char *hub = endpoint(), *host = strstr(hub, "://");
    if (!host) return false;
    size_t length = (size_t)(host + 3 - hub) + strcspn(host + 3, "/");
    return strncasecmp(url, hub, length) == 0 && url[length] == '/';
}

/* Leaves `token` empty if there is none. */
static void find_token(char token[TOKEN_MAX])
{
    char path[PATH_MAX], saved[TOKEN_MAX] = "";
    const char *text = environment("HF_TOKEN");
    FILE *file = !text && hugging_face_token_path(path) ? fopen(path, "re") : NULL;
    if (file) {
        saved[fread(saved, 1, sizeof saved - 1, file)] = '\0';
        (void)fclose(file);
    }
    if (!text) text = saved;
    text += strspn(text, " \t\r\n");
    (void)snprintf(token, TOKEN_MAX, "%.*s", (int)strcspn(text, " \t\r\n"), text);
}

static long response_code(CURL *curl)
{
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
}

static bool carries_body(long code)
{
    return code == 200 || code == 206;
}

static size_t receive_body(char *data, size_t size, size_t count, void *user)
{
    transfer *t = user;
    size_t length = size * count;
    long code = response_code(t->curl);
    if (!carries_body(code)) return (t->ignored_bytes += length) < 1 << 20 ? length : 0;
    t->status = t->request->on_data(t->request->user, data, length, !t->started && code == 200, t->err);
    t->started = true;
    return t->status == SPRIG_OK ? length : 0;
}

static size_t receive_header(char *data, size_t size, size_t count, void *user)
{
    transfer *t = user;
    char line[HTTP_URL_MAX];
    (void)snprintf(line, sizeof line, "%.*s", (int)(size * count), data);
    char *relation = starts_with(line, "link:") ? strstr(line, "rel=\"next\"") : NULL;
    if (relation) {
        *relation = '\0';
        const char *start = strrchr(line, '<');
        if (start) (void)snprintf(t->request->next_page, HTTP_URL_MAX, "%.*s", (int)strcspn(start + 1, ">"), start + 1);
    }
    return size * count;
}

static void configure(transfer *t)
{
    const char *seconds = environment("HF_HUB_DOWNLOAD_TIMEOUT"), *bundle = environment("CURL_CA_BUNDLE");
    long timeout = seconds ? strtol(seconds, NULL, 10) : 0;
    if (timeout <= 0 || timeout > 86400) timeout = DEFAULT_TIMEOUT_SECONDS;
    curl_easy_setopt(t->curl, CURLOPT_CONNECTTIMEOUT, timeout);
    curl_easy_setopt(t->curl, CURLOPT_LOW_SPEED_TIME, timeout);
    curl_easy_setopt(t->curl, CURLOPT_LOW_SPEED_LIMIT, 64L);
    if (!bundle) bundle = environment("SSL_CERT_FILE");
    if (bundle) curl_easy_setopt(t->curl, CURLOPT_CAINFO, bundle);

    char text[64];
    (void)snprintf(text, sizeof text, "sprig/%s", sprig_version());
    curl_easy_setopt(t->curl, CURLOPT_USERAGENT, text);
    (void)snprintf(text, sizeof text, "%llu-", (unsigned long long)t->request->offset);
    if (t->request->offset) curl_easy_setopt(t->curl, CURLOPT_RANGE, text);
    curl_easy_setopt(t->curl, CURLOPT_BUFFERSIZE, 256L << 10);
    curl_easy_setopt(t->curl, CURLOPT_WRITEFUNCTION, receive_body);
    curl_easy_setopt(t->curl, CURLOPT_WRITEDATA, t);
    curl_easy_setopt(t->curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(t->curl, CURLOPT_HEADERDATA, t);
}

/* One request. On a redirect `url` becomes the next address, and otherwise empty. */
static sprig_status exchange(transfer *t, char *url, const char *token)
{
    if (!starts_with(url, "https://") && !(starts_with(url, "http://") && starts_with(endpoint(), "http://")))
        return sprig_fail(t->err, SPRIG_INVALID, "will not fetch from %.100s: it is not an https:// address", url);
    char authorization[TOKEN_MAX + 32];
    (void)snprintf(authorization, sizeof authorization, "Authorization: Bearer %s", token);
    struct curl_slist *headers = token[0] && is_hub_origin(url) ? curl_slist_append(NULL, authorization) : NULL;
    curl_easy_setopt(t->curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(t->curl, CURLOPT_URL, url);
    t->request->next_page[0] = '\0';
    CURLcode outcome = curl_easy_perform(t->curl);
    curl_slist_free_all(headers);
    if (t->status != SPRIG_OK) return t->status;

    long code = response_code(t->curl);
    if (code == 401 || code == 403 || code == 404)
        return sprig_fail(t->err, SPRIG_IO, "the hub refused it (HTTP %ld); check the name, and %s", code,
                          token[0] ? "that your token has access" : "set HF_TOKEN if it is private or gated");
    /* curl's detailed messages may hold the word "refused", which means something else here. */
    if (outcome != CURLE_OK)
        return sprig_fail(t->err, SPRIG_UNAVAILABLE, "cannot reach the hub at %s: %s", endpoint(),
                          curl_easy_strerror(outcome));
    const char *next = NULL;
    curl_easy_getinfo(t->curl, CURLINFO_REDIRECT_URL, &next);
    if (!next && !carries_body(code))
        return sprig_fail(t->err, SPRIG_UNAVAILABLE, "cannot reach the hub at %s: it answered HTTP %ld", endpoint(),
                          code);
    if (snprintf(url, HTTP_URL_MAX, "%s", next ? next : "") >= HTTP_URL_MAX)
        return sprig_fail(t->err, SPRIG_IO, "the hub redirects to an address that is too long");
    return SPRIG_OK;
}

static bool is_offline(void)
{
    const char *value = environment("HF_HUB_OFFLINE");
    return value && (strcmp(value, "1") == 0 || strcasecmp(value, "on") == 0 || strcasecmp(value, "yes") == 0 ||
                     strcasecmp(value, "true") == 0);
}

sprig_status http_get(http_request *request, sprig_error *err)
{
    if (is_offline())
        return sprig_fail(err, SPRIG_UNAVAILABLE, "not cached, and cannot reach the hub while HF_HUB_OFFLINE is set");
    transfer t = {.request = request, .curl = curl_easy_init(), .err = err};
    if (!t.curl) return sprig_fail(err, SPRIG_NO_MEMORY, "libcurl could not start");
    configure(&t);
    char url[HTTP_URL_MAX], token[TOKEN_MAX];
    (void)snprintf(url, sizeof url, "%s", request->url);
    find_token(token);
    sprig_status status = SPRIG_OK;
    for (int hop = 0; status == SPRIG_OK && url[0]; hop++)
        status = hop > MOST_REDIRECTS
                     ? sprig_fail(err, SPRIG_IO, "the hub redirects more than %d times", MOST_REDIRECTS)
                     : exchange(&t, url, token);
    curl_easy_cleanup(t.curl);
    return status;
}
