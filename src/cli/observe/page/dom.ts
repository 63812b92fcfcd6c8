// Builds elements, and brings those on the page up to date. Text only ever becomes a text node, so
// nothing that a user stored can become markup.

export type Content = Node | string | false | undefined | readonly Content[]
type Attributes = Record<string, string | number | boolean | undefined>

export const h = builderFor('http://www.w3.org/1999/xhtml')
export const svg = builderFor('http://www.w3.org/2000/svg')

/** The builder's `tag` may carry classes, as in 'span.muted'. */
function builderFor(namespace: string) {
  return (tag: string, attributes: Attributes = {}, ...content: Content[]): Element => {
    const [name, ...classes] = tag.split('.')
    const element = document.createElementNS(namespace, name as string)
    element.classList.add(...classes.filter((each) => each !== ''))
    for (const [key, value] of Object.entries(attributes)) {
      if (value !== undefined && value !== false) element.setAttribute(key, String(value))
    }
    append(element, content)
    return element
  }
}

function append(parent: Element, content: Content): void {
  if (typeof content === 'string' || content instanceof Node) parent.append(content)
  else if (content) for (const each of content) append(parent, each)
}

/** Changes only what differs, so that focus, selection, scrolling and folds stay as they are. */
export function update(shown: Element, wanted: Element): void {
  const setByUser = (name: string): boolean => name === 'open'
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && !setByUser(name)) shown.removeAttribute(name)
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value && !setByUser(name)) shown.setAttribute(name, value)
  }
  const children = [...wanted.childNodes]
  const ids = new Set([...wanted.children].map(({ id }) => id))
  for (const old of [...shown.children]) if (old.id !== '' && !ids.has(old.id)) old.remove()
  for (const [index, child] of children.entries()) {
    const old = shown.childNodes[index]
    if (old === undefined) shown.append(child)
    else if (idOf(old) !== idOf(child)) old.before(child)
    else if (old.nodeName !== child.nodeName) old.replaceWith(child)
    else if (old instanceof Element) update(old, child as Element)
    else if (old.nodeValue !== child.nodeValue) old.nodeValue = child.nodeValue
  }
  while (shown.childNodes.length > children.length) shown.lastChild?.remove()
}

/** An element with an id is only ever updated from one with the same id. */
function idOf(node: Node): string {
  return node instanceof Element ? node.id : ''
}
