"""One short file for each experiment of the papers. They use the public interface alone."""
