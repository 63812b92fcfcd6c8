/**
 * A node of a circular, doubly linked list, whose head is a node without an item. `add` returns the
 * item's node, through which the caller removes it in constant time.
 */
export class ListNode<T> {
  previous: ListNode<T> = this
  next: ListNode<T> = this
  readonly item: T | undefined

  constructor(item?: T) {
    this.item = item
  }

  add(item: T): ListNode<T> {
    const node = new ListNode(item)
    const last = this.previous
    node.previous = last
    node.next = this
    last.next = node
    this.previous = node
    return node
  }

  /** Idempotent. */
  remove(): void {
    const { previous, next } = this
    previous.next = next
    next.previous = previous
    this.previous = this
    this.next = this
  }

  get first(): T | undefined {
    return this.next.item
  }

  /** Removes the oldest item. */
  shift(): T | undefined {
    const node = this.next
    node.remove()
    return node.item
  }

  /** A copy, oldest first. It skips nodes without an item, which are cursors of iterations. */
  items(): T[] {
    const items: T[] = []
    for (let node = this.next; node !== this; node = node.next) {
      if (node.item !== undefined) items.push(node.item)
    }
    return items
  }
}
