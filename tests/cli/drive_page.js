// Appended to a profile page by test_page.py. It acts as a user, and writes down what it saw.
{
  const all = (selector) => [...document.querySelectorAll(selector)];
  const press = (target) => {
    for (const type of ["pointerdown", "pointerup"]) target.dispatchEvent(new PointerEvent(type, { bubbles: true }));
  };
  const shown = (selector) => all(selector).filter((each) => each.getBoundingClientRect().width > 0).length;
  const column = (index) => all(`#table tbody td:nth-child(${index + 1})`).map((cell) => cell.textContent);
  const groups = shown(".node");
  all("#drawings button")[1].click();
  document.querySelector("#unfold").click();
  const seen = { groups, title: document.title, images: all("img").length, nodes: shown(".node"), dead: shown(".node.dead") };
  seen.takenArms = all(".arm.taken").length;

  all(".arm.taken rect").slice(0, 1).forEach(press);
  seen.afterFoldingOne = shown(".node");
  document.querySelector("#fold").click();
  seen.afterFoldingAll = shown(".node");

  all("#table th")[1].click();
  seen.sortedOps = column(1);

  const box = document.querySelector("#search");
  box.value = "tanh";
  box.dispatchEvent(new Event("input"));
  box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
  seen.foundRows = column(1);
  seen.foundNodes = shown(".node.match.selected");
  seen.details = document.querySelector("#details h3")?.textContent;

  const canvas = document.querySelector("#timeline");
  seen.timelinePainted = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
  seen.imagesAtEnd = all("img").length;
  document.body.replaceChildren(Object.assign(document.createElement("output"), { textContent: encodeURIComponent(JSON.stringify(seen)) }));
}
