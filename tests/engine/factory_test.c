// The registry, each device's pair of factories, and contexts.
#include "engine/kit.h"

CASE(the_first_factory_of_an_id_wins_and_the_registry_owns_its_copy) {
    yard_registry *registry = new_registry();
    char id[] = "mine";
    ok(yard_registry_add(registry, &(yard_factory){id, subject.device, .row_padding = 1}));
    ok(yard_registry_add(registry, &(yard_factory){id, subject.device, .row_padding = 2}));
    id[0] = 'l';
    assert_int_equal(yard_registry_find(registry, "mine")->row_padding, 1);
    assert_null(yard_registry_find(registry, "line"));
    assert_null(yard_registry_importer(registry, "mine"));
}

static void check_pair(yard_registry *registry, unsigned import_sources) {
    const yard_factory *copying = yard_registry_find(registry, subject.info->id);
    const yard_factory *importer = yard_registry_importer(registry, subject.info->id);
    if (copying == nullptr || importer == nullptr || importer == copying) {
        fail_msg("the pair is not registered");
        return;
    }
    assert_mentions(importer->id, "/import");
    assert_true(copying->import_sources == 0 && copying->heap.device == subject.device);
    assert_ptr_equal(importer->device, subject.device);
    assert_int_equal(importer->import_sources, subject.info->import_sources & import_sources);
}

CASE(the_copying_factory_has_its_importer_after_every_route) {
    yard_pool *pool = nullptr;
    ok(yard_pool_create(subject.device, nullptr, &pool));
    unsigned all = YARD_SOURCE_HOST | YARD_SOURCE_DESCRIPTOR | YARD_SOURCE_NATIVE;
    unsigned some = YARD_SOURCE_HOST | YARD_SOURCE_NATIVE;
    const yard_context_options *routes[] = {
        nullptr,
        &(yard_context_options){.pool = pool},
        &(yard_context_options){.import_sources = some, .export_sources = YARD_SOURCE_HOST},
        &(yard_context_options){.pool = pool, .queue = subject.queue, .import_sources = some},
    };
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        yard_registry *by_factories = new_registry(), *by_context = new_registry();
        yard_context *context = nullptr;
        ok(yard_registry_add_device(by_factories, subject.device, routes[i]));
        ok(yard_context_create(by_context, subject.device, routes[i], &context));
        check_pair(by_factories, i < 2 ? all : some);
        check_pair(by_context, i < 2 ? all : some);
        assert_ptr_equal(yard_context_factory(context, 0), yard_registry_find(by_context, subject.info->id));
        assert_ptr_equal(yard_context_factory(context, 1),
                         yard_registry_importer(by_context, subject.info->id));
        assert_null(yard_context_factory(context, 2));
        assert_ptr_equal(yard_queue_device(yard_context_queue(context)), yard_context_device(context));
    }
}

CASE(a_second_allocator_for_a_device_is_never_ignored) {
    require(imports(YARD_SOURCE_HOST));
    yard_registry *registry = new_registry();
    new_context(registry, subject.device);
    yard_allocator allocator = ledger_allocator(scratch(sizeof(ledger)));
    yard_context_options options = {.allocator = &allocator};
    yard_context *context = nullptr;
    refused(yard_context_create(registry, subject.device, &options, &context), YARD_INVALID_ARGUMENT,
            "a name");
    options.name = "custom";
    ok(yard_context_create(registry, subject.device, &options, &context));
    assert_ptr_equal(yard_context_factory(context, 0)->heap.allocator.context, allocator.context);
    assert_string_equal(yard_registry_importer(registry, "custom")->id, "custom/import");
}

CASE(a_failed_context_registers_nothing) {
    yard_registry *registry = new_registry();
    yard_context_options options = {.ranking = (const char *[]){"missing", nullptr}};
    yard_context *context = nullptr;
    refused(yard_context_create(registry, subject.device, &options, &context), YARD_NOT_FOUND, "\"missing\"");
    assert_null(yard_registry_find(registry, subject.info->id));
}

CASE(protected_memory_needs_a_backend_and_an_allocator_that_support_it) {
    yard_registry *registry = new_registry();
    yard_allocator allocator = protected_allocator();
    refused(yard_registry_add_device(registry, subject.device,
                                     &(yard_context_options){.import_sources = YARD_SOURCE_PROTECTED}),
            YARD_UNSUPPORTED, "needs an allocator");
    yard_status expected = imports(YARD_SOURCE_PROTECTED) ? YARD_OK : YARD_UNSUPPORTED;
    refused(
        yard_registry_add_device(registry, subject.device, &(yard_context_options){.allocator = &allocator}),
        expected, nullptr);
    yard_factory mapping = {
        "mapping", subject.device, {subject.device, .allocator = allocator}, .maps = true};
    refused(yard_registry_add(registry, &mapping), YARD_INVALID_ARGUMENT, "cannot map");
}
