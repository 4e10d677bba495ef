// An intrusive, circular, doubly linked list: joining and leaving one never allocates.
#pragma once

#include <stddef.h>

/// Both the head of a list and the link inside each member.
typedef struct list {
    struct list *previous, *next;
} list;

#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

/// Visits each link. The body may remove the current one.
#define LIST_EACH(link, head)                                                                                \
    for (list * (link) = (head)->next, *link##_after = (link)->next; (link) != (head);                       \
         (link) = link##_after, link##_after = (link)->next)

static inline void list_init(list *head) {
    head->previous = head->next = head;
}

static inline bool list_is_empty(const list *head) {
    return head->next == head;
}

static inline void list_append(list *head, list *link) {
    link->previous = head->previous;
    link->next = head;
    head->previous->next = link;
    head->previous = link;
}

static inline void list_remove(list *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}
