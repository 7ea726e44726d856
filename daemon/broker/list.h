/* Intrusive, circular lists. A head needs list_init; a zeroed node is in no list. */
#pragma once

#include "protocol/base.h"

typedef struct List {
    struct List *next, *previous;
} List, ListNode;

static inline void list_init(List *list) {
    *list = (List){list, list};
}

static inline bool list_is_empty(const List *list) {
    return list->next == list;
}

static inline bool list_is_linked(const ListNode *node) {
    return node->next;
}

static inline void list_remove(ListNode *node) {
    if (!list_is_linked(node))
        return;
    node->previous->next = node->next;
    node->next->previous = node->previous;
    *node = (ListNode){0};
}

/* Moves the node from whichever list has it. Given a node for `list`, it goes just before that. */
static inline void list_append(List *list, ListNode *node) {
    list_remove(node);
    *node = (ListNode){list, list->previous};
    list->previous->next = node;
    list->previous = node;
}

static inline void *list_item(const List *list, ListNode *node, size_t offset) {
    return node == list ? NULL : (char *)node - offset;
}

/* These are NULL past either end. */
#define list_first(Type, list, member) \
    ((Type *)list_item(list, (list)->next, offsetof(Type, member)))
#define list_last(Type, list, member) \
    ((Type *)list_item(list, (list)->previous, offsetof(Type, member)))
#define list_next(Type, list, item, member) \
    ((Type *)list_item(list, (item)->member.next, offsetof(Type, member)))

/* The body may remove its own item, and no other. */
#define list_for_each(Type, item, list, member)                      \
    for (Type *item = list_first(Type, list, member), *after_##item; \
         item && (after_##item = list_next(Type, list, item, member), true); item = after_##item)
