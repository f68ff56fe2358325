// Takes a visitor's words off the screen and out of the tab when they sign out, in whichever tab.
// A visit lasts from signing in to signing out. The sign-in page belongs to none.

{
  const {visit} = document.currentScript.dataset;
  const tabs = new BroadcastChannel("signed-out");

  const emptyPage = () => {
    document.title = "Lilith";
    document.body = document.createElement("body");
  };

  // Drafts outlive their page, as in a tab that was closed or was showing another site.
  const dropDraftsUnlessOf = current => {
    try {
      if (sessionStorage.getItem("visit") !== current) sessionStorage.clear();
      sessionStorage.setItem("visit", current);
    } catch {} // a browser may refuse storage
  };

  const leave = () => {
    emptyPage();
    dropDraftsUnlessOf("");
    location.reload();
  };

  dropDraftsUnlessOf(visit);
  if (visit) {
    tabs.onmessage = leave;
    addEventListener("signed-out", leave, {once: true});
    // The browser may keep a page for its Back button. It keeps an empty one, which asks anew.
    addEventListener("pagehide", emptyPage);
    addEventListener("pageshow", event => event.persisted && location.reload());
  } else {
    tabs.postMessage(null);
  }
}
