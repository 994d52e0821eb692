/* The key file, the handshake and sealed frames. */
#include <errno.h>
#include <setjmp.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/peers/key.h"

#undef fail
#include <cmocka.h>

#define assert_says(err, part) assert_non_null(strstr((err).text, part))
#define MESSAGES 4

struct end {
    struct auth_identity identity;
    struct auth auth;
    int status;
    struct error err;
};

struct talk {
    struct end ends[2]; /* the dialler first */
    struct auth_message messages[MESSAGES + 1];
};

static struct talk new_talk(void)
{
    struct talk talk = {.ends = {{.identity = {.name = "a", .incarnation = 5, .digest = 1}},
                                 {.identity = {.name = "b", .incarnation = 9, .digest = 1}}}};

    randombytes_buf(talk.ends[0].identity.keys[0], AUTH_KEY_BYTES);
    memcpy(talk.ends[1].identity.keys[0], talk.ends[0].identity.keys[0], AUTH_KEY_BYTES);
    talk.ends[0].identity.n_keys = talk.ends[1].identity.n_keys = 1;
    return talk;
}

static void start(struct talk *talk)
{
    auth_start(&talk->ends[1].auth, &talk->ends[1].identity, nullptr, &talk->messages[1]);
    auth_start(&talk->ends[0].auth, &talk->ends[0].identity, "b", &talk->messages[0]);
}

static void deliver(struct talk *talk, int i)
{
    struct end *end = &talk->ends[(i + 1) % 2];

    talk->messages[i + 1].length = 0;
    if (talk->messages[i].length)
        end->status = auth_step(&end->auth, talk->messages[i].bytes, talk->messages[i].length,
                                &talk->messages[i + 1], &end->err);
}

static void converse(struct talk *talk)
{
    start(talk);
    for (int i = 0; i < MESSAGES; i++)
        deliver(talk, i);
}

static void both_refuse(const struct talk *talk, int status)
{
    for (int i = 0; i < 2; i++) {
        assert_int_equal(talk->ends[i].status, status);
        assert_int_equal(talk->ends[i].auth.stage, AUTH_REFUSED);
    }
}

static void holders_of_the_key_learn_who_the_other_is(void **)
{
    struct talk talk = new_talk();

    converse(&talk);
    for (int i = 0; i < 2; i++) {
        assert_int_equal(talk.ends[i].auth.stage, AUTH_DONE);
        assert_string_equal(talk.ends[i].auth.theirs.name, talk.ends[!i].identity.name);
        assert_int_equal(talk.ends[i].auth.theirs.incarnation, talk.ends[!i].identity.incarnation);
    }
}

static void another_key_is_refused_and_gets_no_proof(void **)
{
    struct talk talk = new_talk();

    talk.ends[0].identity.keys[0][31] ^= 1;
    converse(&talk);
    both_refuse(&talk, -EACCES);
    assert_true(sodium_is_zero(talk.messages[3].bytes, talk.messages[3].length));
}

static void one_common_key_of_two_is_enough(void **)
{
    for (unsigned places = 0; places < 4; places++) {
        struct talk talk = new_talk();
        struct frame frame = {.kind = FRAME_CONTROL};

        for (int i = 0; i < 2; i++) {
            struct auth_identity *identity = &talk.ends[i].identity;

            memcpy(identity->keys[1], identity->keys[0], AUTH_KEY_BYTES);
            randombytes_buf(identity->keys[places >> i & 1], AUTH_KEY_BYTES);
            identity->n_keys = 2;
        }
        converse(&talk);
        auth_seal(&talk.ends[0].auth, &frame, "");
        assert_true(auth_check(&talk.ends[1].auth, &frame, ""));
    }
}

static void a_full_host_name_passes_only_with_another_config(void **)
{
    for (int other = 0; other < 2; other++) {
        struct talk talk = new_talk();

        talk.ends[1].identity.name = "b.example";
        talk.ends[1].identity.digest += other;
        converse(&talk);
        assert_int_equal(talk.ends[0].status, other ? 0 : -ENXIO);
    }
}

static void another_daemon_at_the_address_is_refused(void **)
{
    struct talk talk = new_talk();

    talk.ends[1].identity.name = "c";
    converse(&talk);
    assert_int_equal(talk.ends[0].status, -ENXIO);
    assert_says(talk.ends[0].err, "is c, not b");
}

static void another_version_is_named_and_answered(void **)
{
    struct talk talk = new_talk();

    start(&talk);
    talk.messages[0].bytes[offsetof(struct auth_greeting, version)] = 77;
    talk.messages[0].length = offsetof(struct auth_greeting, incarnation);
    deliver(&talk, 0);
    assert_int_equal(talk.ends[1].status, -EPROTONOSUPPORT);
    assert_says(talk.ends[1].err, "a runs colld " COLL_VERSION " with wire version 77, and b runs");
    assert_memory_equal(talk.messages[1].bytes, &talk.ends[1].auth.mine, 8);
}

static void a_replay_fails_at_either_end(void **)
{
    struct talk recorded = new_talk();

    converse(&recorded);
    for (int victim = 0; victim < 2; victim++) {
        struct talk talk = recorded;

        start(&talk);
        for (int i = !victim; i < MESSAGES; i += 2) {
            talk.messages[i] = recorded.messages[i];
            deliver(&talk, i);
        }
        assert_int_equal(talk.ends[victim].status, -EACCES);
    }
}

static void a_reflected_proof_fails(void **)
{
    struct talk talk = new_talk();

    start(&talk);
    deliver(&talk, 0);
    deliver(&talk, 1);
    talk.messages[3] = talk.messages[2];
    deliver(&talk, 3);
    assert_int_equal(talk.ends[0].status, -EACCES);
}

static void every_byte_and_length_of_the_handshake_counts(void **)
{
    struct talk model = new_talk();

    converse(&model);
    for (int changed = 0; changed < MESSAGES; changed++)
        for (uint32_t at = 0; at < 2 * model.messages[changed].length; at++) {
            struct talk talk = new_talk();

            start(&talk);
            for (int i = 0; i < MESSAGES; i++) {
                if (i == changed && at % 2)
                    talk.messages[i].length = at / 2;
                else if (i == changed)
                    talk.messages[i].bytes[at / 2] ^= 0x10;
                deliver(&talk, i);
            }
            assert_int_not_equal(talk.ends[0].auth.stage, AUTH_DONE);
            assert_int_equal(talk.ends[1].auth.stage == AUTH_DONE, changed == MESSAGES - 1);
        }
}

static void sealed_frames_pass_once_and_unchanged(void **)
{
    static char payload[FRAME_URGENT_BYTES + 1];
    struct frame bulk = {.kind = FRAME_CONTROL, .length = sizeof(payload)};
    struct frame urgent = {.kind = FRAME_CONTROL, .length = 16}, later = urgent;
    struct talk talk = new_talk();
    struct auth *sender = &talk.ends[0].auth, *receiver = &talk.ends[1].auth, trial;

    converse(&talk);
    auth_seal(sender, &bulk, payload);
    auth_seal(sender, &urgent, payload);
    auth_seal(sender, &later, payload);
    for (size_t at = 0; at < sizeof(urgent) + 16; at++) {
        char *byte = at < sizeof(urgent) ? (char *)&urgent + at : payload + at - sizeof(urgent);

        trial = *receiver;
        *byte ^= 1;
        if (urgent.length <= sizeof(payload))
            assert_false(auth_check(&trial, &urgent, payload));
        *byte ^= 1;
    }
    trial = *sender;
    assert_false(auth_check(&trial, &urgent, payload));
    trial = *receiver;
    assert_false(auth_check(&trial, &later, payload));
    assert_true(auth_check(receiver, &urgent, payload));
    assert_true(auth_check(receiver, &bulk, payload));
    assert_false(auth_check(receiver, &urgent, payload));
}

static int make_key_path(void **state)
{
    static char path[sizeof("/tmp/colld-key-XXXXXX")];

    memcpy(path, "/tmp/colld-key-XXXXXX", sizeof(path));
    close(mkstemp(path));
    *state = path;
    return unlink(path);
}

static int remove_key(void **state)
{
    return unlink(*state);
}

static void a_key_is_private_random_and_never_overwritten(void **state)
{
    const char *path = *state;
    uint8_t first[AUTH_KEY_BYTES], again[AUTH_KEY_BYTES];
    struct error err;

    assert_int_equal(key_load(path, first, &err), -ENOENT);
    assert_says(err, "collctl keygen");
    assert_int_equal(key_generate(path, &err), 0);
    assert_int_equal(key_load(path, first, &err), 0);
    assert_int_equal(key_generate(path, &err), -EEXIST);
    assert_int_equal(key_load(path, again, &err), 0);
    assert_memory_equal(first, again, sizeof(first));
    for (mode_t bit = S_IROTH; bit <= S_IRGRP; bit <<= 3) {
        chmod(path, 0600 | bit);
        assert_int_equal(key_load(path, again, &err), -EPERM);
        assert_says(err, "chmod 600");
    }
    unlink(path);
    assert_int_equal(key_generate(path, &err), 0);
    assert_int_equal(key_load(path, again, &err), 0);
    assert_memory_not_equal(first, again, sizeof(first));
    assert_int_equal(key_load("/tmp", again, &err), -EINVAL);
}

static void a_key_survives_line_endings_but_no_damage(void **state)
{
    static const char digits[] = "000102030405060708090a0b0c0d0e0f101112131415161718191A1B1C1D1E1F";
    static const struct {
        const char *ending;
        int digits, status;
    } cases[] = {{"", 64, 0},        {"\r\n", 64, 0},      {" \n\n", 64, 0},
                 {"", 0, -EINVAL},   {"\n", 62, -EINVAL},  {"\n", 63, -EINVAL},
                 {"x", 64, -EINVAL}, {"\n00", 64, -EINVAL}};
    uint8_t key[AUTH_KEY_BYTES];
    struct error err;

    assert_int_equal(key_generate(*state, &err), 0);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        FILE *file = fopen(*state, "w");

        fprintf(file, "%.*s%s", cases[i].digits, digits, cases[i].ending);
        fclose(file);
        assert_int_equal(key_load(*state, key, &err), cases[i].status);
        for (int byte = 0; byte < AUTH_KEY_BYTES && cases[i].status == 0; byte++)
            assert_int_equal(key[byte], byte);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(holders_of_the_key_learn_who_the_other_is),
        cmocka_unit_test(another_key_is_refused_and_gets_no_proof),
        cmocka_unit_test(one_common_key_of_two_is_enough),
        cmocka_unit_test(a_full_host_name_passes_only_with_another_config),
        cmocka_unit_test(another_daemon_at_the_address_is_refused),
        cmocka_unit_test(another_version_is_named_and_answered),
        cmocka_unit_test(a_replay_fails_at_either_end),
        cmocka_unit_test(a_reflected_proof_fails),
        cmocka_unit_test(every_byte_and_length_of_the_handshake_counts),
        cmocka_unit_test(sealed_frames_pass_once_and_unchanged),
        cmocka_unit_test_setup_teardown(a_key_is_private_random_and_never_overwritten,
                                        make_key_path, remove_key),
        cmocka_unit_test_setup_teardown(a_key_survives_line_endings_but_no_damage, make_key_path,
                                        remove_key),
    };

    return sodium_init() < 0 || cmocka_run_group_tests(tests, nullptr, nullptr);
}
