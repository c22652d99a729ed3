import base64
import html
import re
from xml.etree import ElementTree

#: Text that HTML, Matplotlib's math parser and its legends would each interpret.
MARKUP_TEXT = "_<script>$x^$"


def extract_plot_texts(page):
    """Return the text of each plot in an HTML `page`, by its caption."""
    plots = re.findall(r'<img alt="([^"]*)" src="data:image/svg\+xml;base64,([^"]+)', page)
    return {
        html.unescape(caption): "".join(ElementTree.fromstring(base64.b64decode(svg)).itertext())
        for caption, svg in plots
    }
