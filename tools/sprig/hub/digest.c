#include "digest.h"

#include "paths.h"

#include <openssl/evp.h>
#include <string.h>

static bool start_digest(EVP_MD_CTX *context, uint64_t bytes, bool as_blob)
{
    if (!EVP_DigestInit_ex(context, as_blob ? EVP_sha1() : EVP_sha256(), NULL)) return false;
    char header[32];
    int length = snprintf(header, sizeof header, "blob %llu", (unsigned long long)bytes);
    return !as_blob || EVP_DigestUpdate(context, header, (size_t)length + 1);
}

bool file_matches(const char *path, uint64_t bytes, const char *hash)
{
    FILE *file = path_file_bytes(path) == (int64_t)bytes ? fopen(path, "rbe") : NULL;
    if (!file) return false;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool sound = context && start_digest(context, bytes, strlen(hash) == SHA1_DIGITS);
    while (sound && !feof(file)) {
        char block[1 << 16];
        size_t length = fread(block, 1, sizeof block, file);
        sound = !ferror(file) && EVP_DigestUpdate(context, block, length);
    }
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    sound = sound && EVP_DigestFinal_ex(context, digest, &length);
    EVP_MD_CTX_free(context);
    (void)fclose(file);

    char hex[2 * EVP_MAX_MD_SIZE + 1] = "";
    for (size_t i = 0; i < length; i++)
        (void)snprintf(hex + 2 * i, 3, "%02x", digest[i]);
    return sound && strcmp(hex, hash) == 0;
}
