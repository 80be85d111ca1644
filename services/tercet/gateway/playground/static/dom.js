/** A new element. Strings become text nodes, so nothing that anyone wrote is read as markup. */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export const byId = (id) => document.getElementById(id);
