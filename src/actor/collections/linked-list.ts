/**
 * A cell of a circular, doubly linked list. The list itself is a cell without an item. Whoever
 * added an item keeps its cell, and so removes it in constant time, without hashing.
 */
export class ListNode<T> {
  previous: ListNode<T> = this
  next: ListNode<T> = this
  readonly item: T | undefined

  constructor(item?: T) {
    this.item = item
  }

  add(item: T): ListNode<T> {
    const cell = new ListNode(item)
    const last = this.previous
    cell.previous = last
    cell.next = this
    last.next = cell
    this.previous = cell
    return cell
  }

  /** Harmless when repeated. */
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
    const cell = this.next
    cell.remove()
    return cell.item
  }

  /** A copy, oldest first. A cell without an item is the bookmark of someone who walks the list. */
  items(): T[] {
    const items: T[] = []
    for (let cell = this.next; cell !== this; cell = cell.next) {
      if (cell.item !== undefined) items.push(cell.item)
    }
    return items
  }
}
